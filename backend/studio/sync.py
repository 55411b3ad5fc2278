"""Brings our copy of the project in line with Label Studio. Webhooks only say when to look."""

import time
from datetime import datetime, timedelta

from filelock import FileLock

from backend.store.database import Store
from backend.store.facts import Schema, SyncMark
from backend.studio.annotations import effort, settle, shown_prefill
from backend.studio.client import Json, Studio
from backend.studio.interface import updated_schema
from backend.workspace import Workspace

OVERLAP_SECONDS = 10
"""A change may become visible this long after the time it bears."""


def sync(workspace: Workspace, studio: Studio, *, full: bool = False) -> None:
    """Read what changed since last time or, if `full`, check every task."""
    with FileLock(workspace.root / "sync.lock"), workspace.store() as store:
        started = time.time()
        sync_schema(store, studio)
        mark = store.get(SyncMark)
        newest, total = studio.newest_change()
        settled = (mark.synced_at or 0) > mark.noticed_at + OVERLAP_SECONDS
        if full or not mark.newest_change:
            _read_all(store, studio)
        else:
            if newest != mark.newest_change or not settled:
                overlap = timedelta(seconds=0 if settled else OVERLAP_SECONDS)
                since = datetime.fromisoformat(mark.newest_change) - overlap
                _read(store, studio, since.strftime("%Y-%m-%dT%H:%M:%S.%fZ"))
            ours = store.tasks.counts().total()
            if ours != total and ours != studio.newest_change()[1]:  # it may have grown since
                _read_all(store, studio)
        with store.editing(SyncMark) as mark:
            if newest != mark.newest_change:
                mark.newest_change, mark.noticed_at = newest, time.time()
            mark.synced_at, mark.task_count = started, store.tasks.counts().total()


def sync_schema(store: Store, studio: Studio) -> None:
    controls = studio.controls()
    with store.transaction():
        before = store.get(Schema)
        if (schema := updated_schema(before, controls, time.time())) != before:
            store.put(schema)
            note_change(store)


def note_change(store: Store) -> None:
    """Tell the worker that what it learns from is different now."""
    with store.editing(SyncMark) as mark:
        mark.revision += 1


def _read_all(store: Store, studio: Studio) -> None:
    if deleted := store.tasks.ids() - _read(store, studio, None):
        with store.transaction():
            store.tasks.delete(deleted)
            note_change(store)


def _read(store: Store, studio: Studio, changed_after: str | None) -> set[int]:
    """Store the tasks that changed, and return the ids of all that were listed."""
    schema, listed = store.get(Schema), set()
    for page in studio.summaries(changed_after):
        listed |= {task["id"] for task in page}
        changed = {t["id"]: t for t in page if t["updated_at"] != store.tasks.updated_at(t["id"])}
        worked_on = [
            id_
            for id_, t in changed.items()
            if t["total_annotations"] or t["cancelled_annotations"]
        ]
        tasks = [changed[id_] for id_ in changed.keys() - worked_on]
        tasks += studio.with_annotations(worked_on)
        with store.transaction():
            if sum(_store_task(store, task, schema) for task in tasks):
                note_change(store)
    return listed


def _store_task(store: Store, task: Json, schema: Schema) -> bool:
    data = task["data"]
    source = str(data.get(schema.data_key) or data.get("$undefined$") or "")
    state, annotation, disputed = settle(task.get("annotations") or [], schema)
    changed = store.tasks.put(task["id"], source, task["updated_at"], state, annotation, disputed)
    store.images.mark_had_task([source])
    if changed and annotation:
        _record_effort(store, task["id"], annotation, schema)
    elif changed:
        store.efforts.delete(task["id"])
    return changed


def _record_effort(store: Store, task_id: int, annotation: Json, schema: Schema) -> None:
    prefills = store.prefills.of_task(task_id)
    shown = shown_prefill(annotation, prefills)
    store.tasks.set_shown(task_id, shown.id if shown else None)
    if prefills:
        store.prefills.keep_only(shown or prefills[-1])
    if annotation.get("lead_time"):  # imported labels took nobody's time here
        store.efforts.put(task_id, effort(annotation, shown, schema))
