"""Rolling copies of the labels as plain files, for when the store itself is lost."""

import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, RootModel

from backend.labels.restoring import Plan, add_missing_tasks
from backend.store.database import Store
from backend.store.history import Version
from backend.store.records import Task
from backend.store.schema import Schema
from backend.studio.searched import assumed
from backend.studio.versions import is_same, versions_of
from backend.workspace import Workspace
from ubt_core.utils.files import read_json, staged

KEPT = 30
KEPT_BYTES = 10**9


class _Annotation(BaseModel):
    id: int
    result: Any
    lead_time: float | None = None
    ground_truth: bool = False
    created_at: datetime | None = None
    updated_at: datetime


class Entry(BaseModel):
    """One label. `searched` names the classes that were looked for."""

    source: str
    digest: str | None
    dhash: int | None = None
    held_out: bool = False
    searched: list[str] | None = None
    annotation: _Annotation


def back_up(workspace: Workspace) -> None:
    """Write a new copy, unless the newest one is the same."""
    with workspace.store() as store:
        schema = store.get(Schema)
        tasks = [_entry_text(task, schema) for task in store.tasks.in_state("labelled")]
    text, copies = f"[{', '.join(tasks)}]", sorted(workspace.backups.glob("annotations-*.json"))
    if not tasks or (copies and copies[-1].read_text() == text):
        return
    name = f"annotations-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json"
    with staged(workspace.backups / name) as draft:
        draft.write_text(text)
    for old in outdated(copies, min(KEPT, max(2, KEPT_BYTES // len(text))) - 1):
        old.unlink()


def outdated(copies: Sequence[Path], kept: int) -> set[Path]:
    """The backups to delete.

    Up to half of those kept are the last of a day, as a deletion may be noticed late.
    """
    last_of_day = {path.name.partition("T")[0]: path for path in copies}
    daily = list(last_of_day.values())[::-1][: kept // 2]
    return set(copies) - set(list(dict.fromkeys([*daily, *reversed(copies)]))[:kept])


def read_backup(path: Path) -> list[Entry]:
    return read_json(path, RootModel[list[Entry]], "a backup of annotations").root


def plan_from_backup(store: Store, entries: Sequence[Entry], *, dry_run: bool = False) -> Plan:
    """Label the images that have no label now. Unless `dry_run`, the history learns of each."""
    plan, schema, now = Plan(), store.get(Schema), time.time()
    with store.transaction():
        for entry in entries:
            source = store.images.present_source(entry.source, entry.digest)
            if any(task.state == "labelled" for task in store.tasks.with_source(source)):
                continue
            version = _as_version(entry, source, schema, now)
            known = versions_of(store, version.annotation)
            same = next((v for v in known if is_same(v.annotation, version.annotation)), None)
            if not same and not dry_run:
                same = store.history.add(version)
            plan.annotations[source] = [same or version]
            if entry.held_out:
                plan.held_out.add(source)
    add_missing_tasks(store, plan)
    return plan


def _entry_text(task: Task, schema: Schema) -> str:
    """One label as JSON. The annotation is copied as text, as parsing many is slow."""
    searched = assumed(task.imported_classes, schema) if task.searched is None else task.searched
    facts = {
        "source": task.source,
        "digest": task.image and task.image.digest,
        "dhash": task.labelled_dhash,
        "held_out": task.held_out,
        "searched": [schema.classes[number].name for number in sorted(searched)],
    }
    return f'{json.dumps(facts)[:-1]}, "annotation": {task.annotation_json}}}'


def _as_version(entry: Entry, source: str, schema: Schema, now: float) -> Version:
    annotation = entry.annotation.model_dump(mode="json")
    annotation["created_at"] = annotation["created_at"] or annotation["updated_at"]
    made, numbers = entry.annotation.updated_at.timestamp(), schema.class_numbers()
    if entry.searched is None:  # the backups of store format 2 lack it
        searched = [number for number, known in enumerate(schema.classes) if known.added_at <= made]
    else:
        searched = [numbers[name] for name in entry.searched if name in numbers]
    return Version(
        annotation=annotation,
        task=None,
        source=source,
        digest=entry.digest,
        dhash=entry.dhash,
        by_person=True,
        submitted_at=made,
        seen_at=now,
        searched=tuple(searched),
        gone_at=now,
        deleted=True,
    )
