"""Rolling copies of the annotations, and putting lost ones back."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, RootModel

from backend.store.facts import Schema
from backend.studio.client import Studio
from backend.studio.sync import sync
from backend.workspace import Workspace
from ubt_core.files import read_json, staged

KEPT = 30
KEPT_BYTES = 10**9


class _Entry(BaseModel):
    source: str
    digest: str | None
    annotation: dict[str, Any]


def back_up(workspace: Workspace) -> None:
    """Write a new copy, unless the newest one is the same."""
    with workspace.store() as store:
        labelled = store.tasks.in_state("labelled")
        tasks = [
            {"source": t.source, "digest": t.image and t.image.digest, "annotation": t.annotation}
            for t in labelled
        ]
    text, copies = json.dumps(tasks), sorted(workspace.backups.glob("annotations-*.json"))
    if not tasks or (copies and copies[-1].read_text() == text):
        return
    name = f"annotations-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json"
    with staged(workspace.backups / name) as draft:
        draft.write_text(text)
    kept = min(KEPT, max(2, KEPT_BYTES // len(text)))
    for old in copies[: -kept + 1]:
        old.unlink()


def restore(workspace: Workspace, studio: Studio, backup: Path) -> int:
    """Put back the annotations of images that have none now. Returns how many."""
    entries = read_json(backup, RootModel[list[_Entry]], "a backup of annotations").root
    sync(workspace, studio, full=True)
    restored = 0
    with workspace.store() as store:
        for entry in entries:
            source = store.images.present_source(entry.source, entry.digest)
            tasks, result = store.tasks.with_source(source), entry.annotation["result"]
            if any(task.state == "labelled" for task in tasks):
                continue
            if tasks:
                studio.add_annotation(tasks[0].id, result)
            else:
                annotations = [{"result": result, "ground_truth": False}]
                data = {store.get(Schema).data_key: source}
                studio.add_tasks([{"data": data, "annotations": annotations}])
            restored += 1
    sync(workspace, studio)
    return restored
