"""The worker's loop. It works in short steps, and serves annotators between any two."""

import logging
import time

from backend.store.facts import Round
from backend.store.records import Task
from backend.studio.client import Studio
from backend.studio.sync import sync
from backend.worker.pools import Pools
from backend.worker.queue import HEAD, Queue
from backend.worker.reporting import Reporter
from backend.worker.versions import Versions
from backend.workspace import Workspace
from ubt_core.detectors.fast.detector import PROJECTION_IMAGES
from ubt_core.detectors.registry import detector_named
from ubt_core.errors import ImageError, UserError
from ubt_core.learner import Learner
from ubt_core.progress import finish
from ubt_core.training.recipe import Length, recipe_named

FIRST_ROUND_LABELS = 3
FIRST_ROUND = Length(seconds=10, steps=120)
LATER_ROUND = Length(seconds=10, steps=20)
SETTLED_SECONDS = 120.0
"""Training on unchanged labels stops after this long."""
NEW_IMAGES_A_ROUND = 6

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._store = workspace.store()
        self._studio = Studio.of(workspace)
        self._reporter = Reporter(self._store)
        self._versions = Versions(workspace.models)
        self._pools = Pools(workspace, self._store, self._studio)
        self._queue = Queue(workspace, self._store, self._studio, self._pools)
        self._recipe = recipe_named("default")
        self._learner = self._resume()
        self._embedded: set[str] = set()

    def run(self) -> None:
        while True:
            with self._reporter.surviving("learning"):
                if not self.step():
                    time.sleep(0.05)

    def step(self) -> bool:
        """Do the most pressing job. Returns False if there is none."""
        try:
            self._attend()
            return self._learn() or self._work_ahead()
        except ImageError as error:
            log.warning("Left out %s", error)
            self._store.images.mark_broken(error.path, error.reason)
            self._pools.invalidate()
            self._pools.refresh(at_once=True)
            return True

    def _resume(self) -> Learner | None:
        """Go on from the newest model that opens."""
        self._reporter.problem("models", None)
        for version in self._versions.newest_first():
            try:
                path = self._versions.path(version)
                learner = Learner.continuing(path, self._recipe, self._workspace.features)
            except UserError:
                self._reporter.problem(
                    "models", f"Model {version} is damaged, and was passed over."
                )
            else:
                self._queue.serve(learner.model, version)
                return learner
        self._queue.serve(None, None)
        return None

    def _attend(self) -> None:
        self._queue.answer_requests()
        if self._pools.refresh():
            self._queue.top_up(self._ready())

    def _advance(self, stage: str, share: float) -> None:
        self._reporter.activity(stage, share)
        self._attend()

    def _learn(self) -> bool:
        """Run a round if one is due."""
        pools = self._pools
        if self._workspace.mailbox.holds("train"):
            sync(self._workspace, self._studio)
            pools.refresh(at_once=True)
        asked = self._workspace.mailbox.take("train")
        last = self._store.last_round()
        same = last is not None and last.labels_fingerprint == pools.fingerprint
        spent = last.seconds_on_these_labels if last and same else 0.0
        settled = spent >= SETTLED_SECONDS and self._queue.model
        too_few = pools.submitted_count < FIRST_ROUND_LABELS and not last
        if not asked and (settled or too_few) and not pools.unfetched_labels:
            return False
        for task in pools.unfetched_labels:
            pools.fetched(task)
            pools.invalidate()
        pools.refresh(at_once=True)
        if not any(len(e.targets.boxes) for e in pools.training_pool([]).labelled):
            if asked:
                log.warning("Nothing to train on yet: submit an image with at least one box.")
            return False
        self._round(last.number + 1 if last else 1, spent)
        return True

    def _round(self, number: int, spent: float) -> None:
        learner, pools = self._started_learner(), self._pools
        wanted = max(NEW_IMAGES_A_ROUND * (3 if spent else 1), 2 * HEAD - len(self._ready()))
        for task in self._not_embedded()[:wanted]:
            if spent and pools.fingerprint != self._last_fingerprint():
                break
            self._embed(task)
            self._attend()
        pools.refresh(at_once=True)
        spent = spent if pools.fingerprint == self._last_fingerprint() else 0.0
        pool = pools.training_pool([task.image for task in self._ready() if task.image])
        labels_seen, fingerprint = pools.submitted_count, pools.fingerprint
        verdict = finish(
            learner.round(pool, LATER_ROUND if learner.model else FIRST_ROUND), self._advance
        )
        if not verdict.refusal:
            self._versions.save(number, learner)
            self._queue.serve(learner.model, number)
            self._reporter.problem("models", None)
            self._queue.top_up(self._ready())
        self._store.add_round(
            Round(
                number=number,
                finished_at=time.time(),
                labels_seen=labels_seen,
                labels_fingerprint=fingerprint,
                seconds_on_these_labels=spent + LATER_ROUND.seconds,
                refusal=verdict.refusal,
            )
        )
        outcome = f"was turned down: {verdict.refusal}" if verdict.refusal else "is live"
        log.info("Model %d, from %d labelled images, %s.", number, labels_seen, outcome)

    def _last_fingerprint(self) -> int | None:
        last = self._store.last_round()
        return last.labels_fingerprint if last else None

    def _work_ahead(self) -> bool:
        """With nothing to learn: publish what was asked for, renew the tail, embed the pool."""
        if self._queue.publish_a_request() or self._queue.extend_tail(self._ready()):
            self._reporter.activity("Refreshing boxes")
            return True
        if waiting := self._not_embedded():
            self._reporter.activity("Embedding the pool", 1 - len(waiting) / len(self._pools.open))
            self._embed(waiting[0])
            return True
        self._reporter.activity("Idle" if self._queue.model else "Waiting for labels")
        return False

    def _started_learner(self) -> Learner:
        if not self._learner:
            self._reporter.activity("Preparing the detector")
            tasks = list(self._pools.open.values())[:PROJECTION_IMAGES]
            images = [task.image for task in map(self._pools.fetched, tasks) if task.image]
            images = images or [label.example.image for label in self._pools.labels]
            detector = detector_named("fast").for_images(images, self._workspace.features)
            self._learner = Learner(detector, self._recipe)
        return self._learner

    def _embed(self, task: Task) -> None:
        if image := self._pools.fetched(task).image:
            self._started_learner().detector.prepare(image, labelled=False)

    def _is_embedded(self, task: Task) -> bool:
        if not task.image or not self._learner:
            return False
        if task.image.digest not in self._embedded:
            if not self._learner.detector.is_prepared(task.image, labelled=False):
                return False
            self._embedded.add(task.image.digest)
        return True

    def _ready(self) -> list[Task]:
        return [task for task in self._pools.open.values() if self._is_embedded(task)]

    def _not_embedded(self) -> list[Task]:
        return [task for task in self._pools.open.values() if not self._is_embedded(task)]
