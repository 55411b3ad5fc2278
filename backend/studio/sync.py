"""Brings our copy of the project in line with Label Studio."""

import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain

from filelock import FileLock, Timeout

from backend.store.database import Store
from backend.store.facts import SyncMark
from backend.store.history import Version
from backend.store.records import State
from backend.store.schema import Schema
from backend.studio.annotations import changed_at, settle
from backend.studio.classes import publish_classes
from backend.studio.client import IDS_PER_REQUEST, Json, Studio
from backend.studio.review_tab import reason_in
from backend.studio.schema import updated_schema
from backend.studio.versions import record, source_in
from backend.workspace import Workspace
from backend.workspace.events import event_files, read_event
from ubt_core.errors import UserError, describe
from ubt_core.progress import batches

OVERLAP_SECONDS = 10
"""A change may become visible this many seconds after its timestamp."""
CATCH_UP_SECONDS = 3
"""Checking every task of a large project takes minutes, so it stops this often for new changes."""


def sync(workspace: Workspace, studio: Studio, *, full: bool = False, wait: bool = False) -> None:
    """Read what changed since last time, and list every task if the counts then differ.

    If `full`, also compare the content of every annotation, as some changes move no timestamp.
    When another caller is listing the tasks already, that is left to it, unless `full` or `wait`.
    """
    with _disk_explained(), workspace.store() as store:
        follower = _Follower(workspace, store, studio)
        if follower.catch_up() and not full:
            return
        checking = FileLock(workspace.root / "checking.lock")
        with suppress(Timeout), checking.acquire(blocking=full or wait):
            if full or not follower.has_every_task():
                follower.check_every_task(contents=full)


def sync_labels(workspace: Workspace, studio: Studio) -> None:
    """Sync, and compare the content of every annotation, without listing the open tasks."""
    sync(workspace, studio, wait=True)
    with _disk_explained(), workspace.store() as store:
        _Follower(workspace, store, studio).check_annotations()


@contextmanager
def _disk_explained() -> Iterator[None]:
    """Turn disk errors into `UserError`, so that callers need to catch only one type."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise UserError(describe(error)) from error


def sync_schema(store: Store, studio: Studio) -> None:
    publish_classes(store, studio)
    controls = studio.controls()
    with store.transaction():
        before = store.get(Schema)
        if (schema := updated_schema(before, controls, time.time())) != before:
            store.put(schema)
            store.note_change()


class _Follower:
    def __init__(self, workspace: Workspace, store: Store, studio: Studio) -> None:
        self._workspace, self._store, self._studio = workspace, store, studio
        self._writing = FileLock(workspace.root / "sync.lock")

    def catch_up(self) -> bool:
        """Read the recent changes. Returns whether we have as many tasks as Label Studio."""
        store = self._store
        with self._writing:
            started = time.time()
            sync_schema(store, self._studio)
            self._take_events()
            mark = store.get(SyncMark)
            newest, total = self._studio.newest_change()
            settled = (mark.synced_at or 0) > mark.noticed_at + OVERLAP_SECONDS
            if mark.newest_change and (newest != mark.newest_change or not settled):
                overlap = timedelta(seconds=0 if settled else OVERLAP_SECONDS)
                since = datetime.fromisoformat(mark.newest_change).astimezone(UTC) - overlap
                for page in self._studio.summaries(since.strftime("%Y-%m-%dT%H:%M:%S.%fZ")):
                    self._take_in(page)
            with store.editing(SyncMark) as mark:
                if newest != mark.newest_change:
                    mark.newest_change, mark.noticed_at = newest, time.time()
                mark.synced_at, mark.task_count = started, store.tasks.counts().total()
                mark.studio_task_count = total
        return mark.task_count == total

    def has_every_task(self) -> bool:
        return self._store.tasks.counts().total() == self._studio.newest_change()[1]

    def check_every_task(self, *, contents: bool) -> None:
        """List every task.

        The first time, annotated tasks come first, as training waits for them.
        """
        store, studio = self._store, self._studio
        unlisted, caught_up = store.tasks.ids(), time.monotonic()
        first = () if unlisted else studio.summaries(None, annotated=True)
        for page in chain(first, studio.summaries(None)):
            unlisted -= {task["id"] for task in page}
            with self._writing:
                self._take_in(page, contents=contents)
                bare = (task["id"] for task in page if not task["total_predictions"])
                with store.transaction():
                    if store.tasks.note_lost_predictions(bare):
                        store.note_change()
            if time.monotonic() - caught_up > CATCH_UP_SECONDS:
                self.catch_up()
                caught_up = time.monotonic()
        with self._writing, store.editing(SyncMark) as mark:
            _delete_tasks(store, unlisted, time.time())
            mark.revision += bool(unlisted)
            mark.task_count = store.tasks.counts().total()

    def check_annotations(self) -> None:
        """Fetch each task that has an annotation, in Label Studio or in our copy."""
        pages = self._studio.summaries(None, annotated=True)
        theirs = {task["id"] for page in pages for task in page}
        for batch in batches(sorted(theirs | self._store.tasks.annotated_ids()), IDS_PER_REQUEST):
            with self._writing:
                tasks = list(self._studio.with_annotations(batch))
                with self._store.transaction():
                    _store_tasks(self._store, tasks, time.time())

    def _take_events(self) -> None:
        """Add the webhooks' annotations to the history, and fetch their tasks again."""
        store = self._store
        for files in batches(event_files(self._workspace), IDS_PER_REQUEST):
            events = list(filter(None, map(read_event, files)))
            ids = {event["task"]["id"] for event in events}
            tasks, now = list(self._studio.with_annotations(sorted(ids))), time.time()
            with store.transaction():
                schema = store.get(Schema)
                for event in events:
                    if not event["annotation"]["was_cancelled"]:
                        record(store, schema, event["task"], event["annotation"], now)
                _store_tasks(store, tasks, now)
                if deleted := ids - {task["id"] for task in tasks}:
                    _delete_tasks(store, deleted, now)
                    store.note_change()
            for path in files:
                path.unlink()

    def _take_in(self, summaries: list[Json], *, contents: bool = False) -> None:
        """Store the tasks that differ from our copy. With `contents`, fetch all annotated ones.

        A summary may be stale, and so may its counts. So no label is dropped on its word alone.
        """
        tasks, to_fetch = [], []
        for task in summaries:
            ours, count = self._store.tasks.summary(task["id"]), _annotation_count(task)
            annotated = count or (ours and ours.state != "open")
            if ours and ours[:3] == (task["updated_at"], count, task["data"]):
                if contents and annotated:
                    to_fetch.append(task["id"])
            elif annotated or (ours and _is_before(task["updated_at"], ours.updated_at)):
                to_fetch.append(task["id"])
            else:
                tasks.append(task)
        if tasks := [*tasks, *self._studio.with_annotations(to_fetch)]:
            with self._store.transaction():
                _store_tasks(self._store, tasks, time.time())


def _is_before(first: str, second: str) -> bool:
    return datetime.fromisoformat(first) < datetime.fromisoformat(second)


def _annotation_count(task: Json) -> int:
    return int(task["total_annotations"] + task["cancelled_annotations"])


def _delete_tasks(store: Store, task_ids: Collection[int], now: float) -> None:
    store.history.note_deleted_tasks(task_ids, now)
    store.tasks.delete(task_ids)


def _store_tasks(store: Store, tasks: list[Json], now: float) -> None:
    """Store tasks and their annotations.

    The oldest go first, as each shows which classes its author's page had from then on.
    """
    schema = store.get(Schema)
    versions: dict[int, list[Version]] = {task["id"]: [] for task in tasks}
    pairs = [(task, each) for task in tasks for each in task.get("annotations") or []]
    for task, annotation in sorted(pairs, key=lambda pair: changed_at(pair[1])):
        if not annotation.get("was_cancelled"):
            versions[task["id"]].append(record(store, schema, task, annotation, now))
    if sum(_store_task(store, schema, task, versions[task["id"]], now) for task in tasks):
        store.note_change()


def _store_task(
    store: Store, schema: Schema, task: Json, versions: list[Version], now: float
) -> bool:
    task_id, source = task["id"], source_in(task, schema)
    chosen, disputed = settle(versions, schema)
    unlabelled: State = "skipped" if task.get("annotations") else "open"
    changed = store.tasks.put(
        task_id,
        source,
        task["updated_at"],
        "labelled" if chosen else "unreviewed" if versions else unlabelled,
        chosen.annotation if chosen else None,
        disputed,
        version=chosen,
        data=task["data"],
        review=reason_in(task),
        annotation_count=_annotation_count(task),
    )
    store.history.set_current(task_id, source, versions, now)
    store.images.mark_had_task([source])
    if changed and chosen:
        store.prefills.keep_only(task_id, chosen.shown)
    if changed and chosen and chosen.effort:
        store.efforts.put(task_id, chosen.effort)
    elif changed:
        store.efforts.delete(task_id)
    return changed
