"""Keeps the head of Label Studio's queue filled with the most useful tasks and the newest boxes.

Each model opens a new edition of the queue, whose scores lie below those of all earlier ones.
So only its head must be written at once: the rest can follow, or never.
"""

from collections.abc import Sequence

from backend.store.database import Store
from backend.store.facts import Served
from backend.store.records import Prefill, Task
from backend.studio.client import Studio
from backend.studio.regions import prediction
from backend.worker.pools import Pools
from backend.workspace import Workspace
from ubt_core.boxes import Boxes
from ubt_core.detectors.suppression import one_class_each
from ubt_core.evaluation.held_out import held_out_wanted, is_reserved
from ubt_core.model import MOST_SUGGESTIONS, Model
from ubt_core.selection import LEAST_SCORE, uncertainty

HEAD = 10
SHORTLIST = 64
"""The most images that are scored to fill the head, however large the pool."""


def priority(edition: int, place: int) -> float:
    """From 0 to 1, low first: by newest edition, then by place in it."""
    return 1 / (1 + edition + 1 / (2 + place))


class Queue:
    def __init__(self, workspace: Workspace, store: Store, studio: Studio, pools: Pools) -> None:
        self._mailbox, self._store, self._studio, self._pools = (
            workspace.mailbox,
            store,
            studio,
            pools,
        )
        self.model: Model | None = None
        self._served = store.get(Served)
        self._detected: dict[str, Boxes] = {}
        self._usefulness: dict[str, float] = {}
        self._queued: set[int] = set()

    def serve(self, model: Model | None, version: int | None) -> None:
        """Offer this model's boxes from now on."""
        self.model = model
        self._detected.clear()
        self._queued.clear()
        if version != self._served.version:
            self._served = Served(version=version, edition=self._served.edition + 1)
            self._store.put(self._served)

    def answer_requests(self) -> None:
        """Score the tasks that `/predict` waits for. Label Studio stores the answers itself."""
        for task_id in self._mailbox.requested("score"):
            if task := self._requested(task_id):
                self._prefill(task)
                self._mark_queued([task])
            self._mailbox.withdraw("score", task_id)

    def publish_a_request(self) -> bool:
        """Publish one task that `/predict` gave up on. Returns whether there was any."""
        for task_id in self._mailbox.requested("publish")[:1]:
            if task := self._requested(task_id):
                self._publish([task])
            self._mailbox.withdraw("publish", task_id)
            return True
        return False

    def top_up(self, ready: Sequence[Task]) -> None:
        """Fill the head from tasks whose images are embedded."""
        self._draw_held_out()
        room = HEAD - self._store.tasks.waiting_in(self._served.edition)
        if self.model and room > 0:
            waiting = self._not_queued(ready)
            waiting.sort(key=lambda task: -self._last_usefulness(task))
            self._publish(self._ranked(waiting[:SHORTLIST])[:room])

    def extend_tail(self, ready: Sequence[Task]) -> bool:
        """A short step toward all of `ready` being queued in order. False if they are."""
        if not self.model or not (waiting := self._not_queued(ready)):
            return False
        unscored = [t for t in waiting if t.image and t.image.digest not in self._detected]
        if unscored:
            self._ranked(unscored[:HEAD])
        else:
            self._publish(self._ranked(waiting)[:HEAD])
        return True

    def _requested(self, task_id: int) -> Task | None:
        task = self._store.tasks.get(task_id)
        if not task or not self.model:
            return None
        task = self._pools.fetched(task)
        return task if task.image else None

    def _not_queued(self, tasks: Sequence[Task]) -> list[Task]:
        edition = self._served.edition
        return [
            t for t in tasks if t.edition != edition and t.id not in self._queued and not t.held_out
        ]

    def _last_usefulness(self, task: Task) -> float:
        """Images never scored come first, and those that may yet be held out last."""
        assert task.image
        return -1 if is_reserved(task.image) else self._usefulness.get(task.image.digest, 1)

    def _ranked(self, tasks: Sequence[Task]) -> list[Task]:
        for task in tasks:
            self._detect(task)
        return sorted(tasks, key=lambda task: -self._last_usefulness(task))

    def _detect(self, task: Task) -> Boxes:
        assert task.image and self.model
        digest = task.image.digest
        if digest not in self._detected:
            boxes = one_class_each(self.model.detect(task.image).above(LEAST_SCORE))
            self._detected[digest] = boxes
            self._usefulness[digest] = uncertainty(boxes, self.model.threshold)
        return self._detected[digest]

    def _draw_held_out(self) -> None:
        """Put the next held-out image at the very front, without boxes, once it is due."""
        drawn = self._store.tasks.held_out()
        due = len(drawn) < held_out_wanted(self._pools.submitted_count)
        if not due or any(task.state == "open" for task in drawn):
            return
        known = {label.example.image.digest for label in self._pools.labels}
        for task in self._pools.open.values():
            if task.image and is_reserved(task.image) and task.image.digest not in known:
                self._send([self._store.prefills.add(task.id, None, 0.0, Boxes.empty(), 0)])
                self._store.tasks.hold_out(task.id)
                self._pools.invalidate()
                self._queued.add(task.id)
                return

    def _publish(self, tasks: Sequence[Task]) -> None:
        self._send([self._prefill(task) for task in tasks])
        self._mark_queued(tasks)

    def _send(self, prefills: Sequence[Prefill]) -> None:
        self._studio.publish({p.task: prediction(p, self._pools.schema) for p in prefills})

    def _prefill(self, task: Task) -> Prefill:
        assert self.model
        if task.held_out:
            return self._store.prefills.add(task.id, None, 0.0, Boxes.empty(), 0)
        boxes, served = self._detect(task), self._served
        shown_count = len(self.model.suggestions(boxes))
        served.queued += 1
        place = priority(served.edition, served.queued)
        kept = boxes[: 2 * MOST_SUGGESTIONS]
        return self._store.prefills.add(task.id, served.version, place, kept, shown_count)

    def _mark_queued(self, tasks: Sequence[Task]) -> None:
        with self._store.transaction():
            for task in tasks:
                self._store.tasks.set_edition(task.id, self._served.edition)
                self._queued.add(task.id)
            self._store.put(self._served)
