"""The policy of a labelling job: what to embed, train, score and serve next.

A driver shows it the project with `observe`, calls `step` again and again, and acts on the event
that each step returns. Steps are short, and the head of the queue comes before all other work.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice

from ubt_core.data.held_out import ENOUGH_HELD_OUT
from ubt_core.data.pool import Pool
from ubt_core.engine.events import (
    Ablated,
    Event,
    Idle,
    Offer,
    Promoted,
    Publish,
    RoundEnded,
    Working,
)
from ubt_core.engine.project import Project
from ubt_core.engine.queue import Queue, priority
from ubt_core.engine.schedule import Schedule
from ubt_core.engine.serving import Serving
from ubt_core.engine.working_set import LEAST_LABELS, WorkingSet
from ubt_core.evaluation.estimates import Metrics
from ubt_core.evaluation.metrics import measure
from ubt_core.modeling.model import Model
from ubt_core.selection.orders import DEFAULT_ORDER, Order
from ubt_core.selection.predictions import Predictions
from ubt_core.selection.selector import COMPARED, Selector
from ubt_core.structures.image_file import ImageFile
from ubt_core.training.ablation import ablate_unlabelled
from ubt_core.training.learner import EMBEDDING, Learner, Stage, Verdict
from ubt_core.training.recipe import Length
from ubt_core.training.trainer import Clock

Work = Generator[Event]
Round = Callable[[Pool, Length, int, Clock], Generator[Stage, None, Verdict]]

CHOICES = 3
"""Before any model, each task of the head is chosen among at least so many."""


class Loop:
    """One job's learner, queue and working set.

    Attributes:
        held_model: Served in place of the learner's, as after a rollback.
        run_round: The learner's, unless a driver runs rounds in other processes.
    """

    def __init__(
        self,
        learner: Learner,
        schedule: Schedule,
        *,
        clock: Clock = time.perf_counter,
        order: Order = DEFAULT_ORDER,
        generation: int = 0,
    ) -> None:
        self.learner, self.schedule, self.project = learner, schedule, Project()
        self.working_set = WorkingSet(learner, schedule.settings.working_set)
        self.queue, self.serving = Queue(generation + 1), Serving()
        self.held_model: Model | None = None
        self.run_round: Round = learner.round
        self.settings, self._clock = schedule.settings, clock
        self._selector = Selector(learner.embedding, order)
        self._work: Work | None = None
        self._is_interruptible = self._is_asked = False

    @property
    def is_busy(self) -> bool:
        """Whether a round, or other long work, is under way."""
        return self._work is not None

    @property
    def unembedded_count(self) -> int:
        """How many of the tasks that the queue could take next have yet to be embedded."""
        free = (i for task, i in self.project.open.items() if task not in self.queue.reserved)
        return sum(not self.working_set.is_embedded(image) for image in free)

    def observe(self, project: Project) -> None:
        before, self.project = self.project, project
        self.queue.follow(project)
        self.serving.follow(project)
        newly_paused = project.paused and not before.paused
        if newly_paused or (self._is_interruptible and project.fingerprint != before.fingerprint):
            self._stop_work()

    def train_now(self) -> None:
        """Run one round next, even on unchanged labels or during a pause."""
        self._is_asked = True
        if self._is_interruptible:
            self._stop_work()

    def offer(self, task: int, image: ImageFile) -> Offer:
        """For a task that someone opened out of turn. It takes no place in the queue."""
        self._choose_model()
        self.queue.note_opened(task)
        return self._offer(task, image, priority(0, 0))

    def step(self) -> Event:
        self._choose_model()
        if event := self._publish() or self._extend_head():
            return event
        if self._work and (event := next(self._work, None)):
            return event
        self._stop_work()
        if self._is_asked or (not self.project.paused and self.schedule.is_due(self.project)):
            self._is_asked = False
            if any(example.targets.boxes for example in self.project.training_examples):
                self._work = self._round()
                return next(self._work)
        return Idle() if self.project.paused else self._work_ahead()

    def _stop_work(self) -> None:
        if self._work:
            self._work.close()
        self._work, self._is_interruptible = None, False

    def _choose_model(self) -> None:
        if self.serving.use(self.held_model or self.learner.model, self.project.shown_as):
            self.queue.renew()

    def _publish(self) -> Event | None:
        most = 1 if self.serving.fallback else self._per_step(self.settings.published_at_once)
        offers = [self._offer(*entry) for entry in self.queue.publish(most)]
        return Publish(offers) if offers else None

    def _offer(self, task: int, image: ImageFile, place: float) -> Offer:
        model, calibration = self.learner.model, self.learner.history.calibration
        show = bool(self.held_model or (model and calibration.is_worth_showing(model.threshold)))
        return self.serving.offer(task, image, place, task in self.queue.held_out, show)

    def _extend_head(self) -> Event | None:
        if (room := self.queue.room) <= 0:
            return None
        ready, waiting = self._candidates()
        if waiting and len(ready) < (room if self.serving.has_boxes else CHOICES * room):
            return self._embed_next(waiting)
        return self._extend_queue(ready, room)

    def _work_ahead(self) -> Event:
        """Queue the images that are embedded, embed the others, and at last run the ablation."""
        ready, waiting = self._candidates()
        count = self._per_step(self.settings.published_at_once)
        if ready and self.serving.predictions.model and (len(ready) >= 5 * count or not waiting):
            return self._extend_queue(ready, count) or Idle()
        if waiting:
            return self._embed_next(waiting, share=len(ready) / (len(ready) + len(waiting)))
        if self.settings.ablation and self.schedule.is_ablation_due(self.project):
            pool = self._pool()
            if len(pool.held_out) >= ENOUGH_HELD_OUT and pool.unlabelled and pool.box_counts.any():
                self._work = self._ablation(pool, self.settings.ablation)
                return next(self._work)
        return Idle()

    def _round(self) -> Work:
        project, settings, working_set = self.project, self.settings, self.working_set
        length, is_new = self.schedule.next_length(project), self.schedule.has_new_labels(project)
        self._is_interruptible = settings.interruptible and not is_new
        yield Working(EMBEDDING)
        yield from _embedding(working_set.take_in(project))
        if not (pool := self._pool()).box_counts.any():  # the labels with boxes are still to come
            yield from _embedding(working_set.rotate(LEAST_LABELS))
            if not working_set.has_backlog() and not self._pool().box_counts.any():
                self.schedule.record(project, math.inf)
            return
        augmented = round(length.seconds / settings.round.seconds)
        verdict = yield from _reported(self.run_round(pool, length, augmented, self._clock))
        is_settling = not verdict.is_burning_in and not working_set.has_backlog()
        self.schedule.record(project, length.seconds if is_settling else 0)
        was_interruptible, self._is_interruptible = self._is_interruptible, False
        if not verdict.refusal:
            yield Promoted()
        metrics = None
        if not is_new or self.schedule.take_measurement(project):
            metrics = yield from self._measure(pool)
        yield RoundEnded(verdict, project.submitted_count, metrics)

        self._is_interruptible = was_interruptible
        images = length.seconds * self.learner.detector.batch / self.learner.tiling.cost
        yield from _embedding(working_set.rotate(max(round(images * settings.backlog_growth), 1)))
        _, waiting = self._candidates()
        yield from _embedding(working_set.embed(waiting[: round(images * settings.pool_growth)]))

    def _measure(self, pool: Pool) -> Generator[Event, None, Metrics | None]:
        model, examples = self.learner.model, pool.held_out
        if not model or len(examples) < ENOUGH_HELD_OUT:
            return None
        predictions, found = Predictions(model, self.project.shown_as), []
        for done, example in enumerate(examples, start=1):
            found.append(predictions.mapped(model.detect(example.image)))
            yield Working("Scoring the held-out images", done / len(examples))
        return measure(found, list(map(model.suggestions, found)), examples, pool.classes)

    def _ablation(self, pool: Pool, length: Length) -> Work:
        self._is_interruptible, count = True, self.project.submitted_count
        scores = yield from _reported(ablate_unlabelled(self.learner, pool, length, self._clock))
        self.schedule.ablated_at = count
        yield Ablated(count, *scores)

    def _pool(self) -> Pool:
        """No picture that is held out, or may come to be, is pseudo-labelled."""
        kept_back = [*self.queue.reserved.values(), *self.queue.held_out.values()]
        kept_back += [label.example.image for label in self.project.labels if label.held_out]
        digests = {image.digest for image in kept_back}
        unlabelled = (image for image in self.project.open.values() if image.digest not in digests)
        return self.working_set.pool(self.project.classes, unlabelled)

    def _candidates(self) -> tuple[dict[int, ImageFile], list[ImageFile]]:
        """The tasks that the queue could take now, and the images that it could once embedded."""
        candidates, is_embedded = self.queue.candidates(self.project), self.working_set.is_embedded
        ready = {task: image for task, image in candidates.items() if is_embedded(image)}
        waiting = (image for task, image in candidates.items() if task not in ready)
        room = self.working_set.capacity - len(ready) - len(self.queue.images)
        return ready, list(islice(waiting, max(room, CHOICES * self.queue.room, 0)))

    def _embed_next(self, waiting: list[ImageFile], share: float | None = None) -> Event:
        next(self.working_set.embed(waiting), None)
        return Working(EMBEDDING, share)

    def _extend_queue(self, ready: dict[int, ImageFile], count: int) -> Event | None:
        labelled = self.project.training_examples[-COMPARED:]
        taken = [e.image for e in labelled if self.working_set.is_embedded(e.image)]
        tasks, images = list(ready), list(ready.values())
        picks = self._selector.pick(
            images,
            count,
            [*taken, *self.queue.images],
            Pool(self.project.classes, labelled),
            self.serving.predictions,
            self._per_step(self.settings.rescored),
        )
        self.queue.extend((tasks[place], images[place]) for place in picks)
        return self._publish()

    def _per_step(self, images: int) -> int:
        """Fewer where each image is many tiles."""
        return max(images // self.learner.tiling.cost, 1)


def _embedding(shares: Iterator[float]) -> Iterator[Event]:
    return (Working(EMBEDDING, share) for share in shares)


def _reported[T](stages: Generator[Stage, None, T]) -> Generator[Event, None, T]:
    with closing(stages):
        while True:
            try:
                stage = next(stages)
            except StopIteration as end:
                return end.value
            yield Working(*stage)
