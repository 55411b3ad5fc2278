"""The worker's loop. It works in short steps, and serves annotators between any two."""

import logging
import time

from backend.store.facts import Controls
from backend.studio.client import Studio
from backend.studio.sync import sync
from backend.worker.pools import Pools
from backend.worker.queue import Queue
from backend.worker.reporting import Reporter
from backend.worker.review import Reviewer
from backend.worker.rounds import InterruptedWork, Rounds
from backend.workspace import Workspace
from ubt_core.errors import ImageError

REVIEWED_AT_ONCE = 8
TAIL_BATCH = 50
"""While the pool is being embedded, the tail is put in order so many images at a time."""
IDLE_SECONDS = 2.0

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._store = store = workspace.store()
        self._studio = studio = Studio.of(workspace)
        self._reporter = Reporter(store)
        self._pools = pools = Pools(workspace, store, studio)
        self._queue = queue = Queue(workspace, store, studio, pools)
        self._reviewer = Reviewer(store, studio, pools)
        self._rounds = Rounds(workspace, store, pools, queue, self._reporter, self._during_training)
        self._asked = False

    def run(self) -> None:
        while True:
            with self._reporter.surviving("learning"):
                try:
                    if not self._do_the_most_pressing_job():
                        self._rest()
                except InterruptedWork:
                    pass
                except ImageError as error:
                    log.warning("Left out %s", error)
                    self._store.images.mark_broken(error.path, error.reason)
                    self._pools.invalidate()

    def _do_the_most_pressing_job(self) -> bool:
        self._attend()
        self._asked = False
        if not self._rounds.start():
            self._reporter.activity("Waiting for images")
            return False
        if self._workspace.mailbox.take("train"):
            self._asked = True
            sync(self._workspace, self._studio)
            self._pools.invalidate()
            self._attend()
        elif self._store.get(Controls).paused:
            self._reporter.activity("Paused")
            return False
        if (self._asked or self._rounds.is_due()) and self._rounds.run():
            self._examine_labels()
            self._reviewer.publish()
            self._queue.publish_a_request()
            return True
        if self._asked:
            log.warning("Nothing to train on yet: submit an image with at least one box.")
        return self._work_ahead()

    def _work_ahead(self) -> bool:
        pools, report = self._pools, self._reporter.activity
        waiting = pools.not_embedded()
        if self._queue.publish_a_request():
            report("Refreshing boxes")
        elif self._examine_labels():
            report("Checking labels")
        elif self._queue.extend_tail(least=min(len(waiting), TAIL_BATCH)):
            report("Refreshing boxes")
        elif self._rounds.compare():
            pass
        elif waiting:
            report("Embedding the pool", 1 - len(waiting) / len(pools.open))
            pools.embed(waiting[0])
            self._queue.top_up()
        else:
            report("Idle" if self._queue.model else "Waiting for labels")
            return False
        return True

    def _examine_labels(self) -> bool:
        queue = self._queue
        if not queue.selector or not queue.version:
            return False
        return self._reviewer.examine(queue.selector, queue.version, REVIEWED_AT_ONCE)

    def _attend(self) -> bool:
        """Serve annotators. Returns whether anything had changed."""
        self._queue.answer_requests()
        if changed := self._pools.refresh() | self._rounds.serve_chosen_model():
            with self._reporter.surviving("publishing"):
                self._queue.top_up()
                self._reviewer.publish()
        return changed

    def _during_training(self) -> None:
        self._attend()
        if not self._asked and self._store.get(Controls).paused:
            raise InterruptedWork

    def _rest(self) -> None:
        until = time.monotonic() + IDLE_SECONDS
        while time.monotonic() < until and not self._workspace.mailbox.holds("train"):
            if self._attend():
                return
            time.sleep(0.05)
