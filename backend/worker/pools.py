"""The worker's view of the project: its labels, and a bounded sample of the unlabelled tasks."""

import time

from backend.labels import Labelled, read_labels
from backend.store.database import Store
from backend.store.facts import Schema, SyncMark
from backend.store.records import Task
from backend.studio.client import Studio
from backend.studio.downloads import with_image
from backend.workspace import Workspace
from ubt_core.data.images import ImageFile
from ubt_core.data.pool import Pool
from ubt_core.evaluation.held_out import is_reserved

WORKING_SET = 2000
"""Unlabelled images in play at once. Their features take about a third of the cache."""


class Pools:
    def __init__(self, workspace: Workspace, store: Store, studio: Studio) -> None:
        self._workspace, self._store, self._studio = workspace, store, studio
        self._revision: tuple[int, int] | None = None
        self._checked_at = 0.0
        self.schema = Schema()
        self.labels: list[Labelled] = []
        self.open: dict[int, Task] = {}
        self.unfetched_labels: list[Task] = []
        self.submitted_count = 0
        self.fingerprint = 0

    def refresh(self, *, at_once: bool = False) -> bool:
        """Read the store again if it changed. Returns whether it did."""
        if not at_once and time.monotonic() - self._checked_at < 0.3:
            return False
        store = self._store
        revision = store.get(SyncMark).revision, store.tasks.count("open")
        if changed := revision != self._revision:
            self._revision = revision
            self.schema = store.get(Schema)
            self.submitted_count = store.tasks.count("labelled")
            self.labels = read_labels(store)
            self.fingerprint = sum(label.example.fingerprint for label in self.labels)
            self.unfetched_labels = store.tasks.labelled_without_image()
            self.open = {task.id: task for task in store.tasks.sample_open(WORKING_SET)}
        self._checked_at = time.monotonic()
        return changed

    def invalidate(self) -> None:
        self._revision = None

    def fetched(self, task: Task) -> Task:
        """The task with its image, which may take a download."""
        task = with_image(task, self._workspace, self._store, self._studio)
        if task.id in self.open:
            self.open[task.id] = task
            if not task.image:
                del self.open[task.id]
        return task

    def training_pool(self, unlabelled: list[ImageFile]) -> Pool:
        """No picture is on both sides, under whatever name, and skipped ones are on neither."""
        held_out = [label.example for label in self.labels if label.task.held_out]
        kept_back = {task.image.digest for task in self._store.tasks.held_out() if task.image}
        labelled = [
            label.example for label in self.labels if label.example.image.digest not in kept_back
        ]
        known = {label.example.image.digest for label in self.labels}
        unlabelled = [i for i in unlabelled if i.digest not in known and not is_reserved(i)]
        return Pool(self.schema.class_names, labelled, unlabelled, held_out)
