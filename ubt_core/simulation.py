"""Replays a labelling job, with known labels standing in for the annotator."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ubt_core.boxes import Boxes
from ubt_core.data.formats.coco import coco_document
from ubt_core.data.held_out import held_out_wanted, is_reserved
from ubt_core.data.pool import Example, Pool
from ubt_core.evaluation.edits import Review
from ubt_core.learner import Learner
from ubt_core.orders import Order
from ubt_core.progress import finish
from ubt_core.selection import Selector
from ubt_core.training.recipe import Length

IMAGES_A_ROUND = 5


@dataclass(frozen=True)
class Visit:
    """One image's turn. `found` goes on below the threshold, where `shown` stops."""

    example: Example
    shown: Boxes
    found: Boxes | None
    held_out: bool


class Point(NamedTuple):
    images: int
    boxes: int
    saved_lately: float
    saved_so_far: float
    held_out_ap: float | None


@dataclass
class Job:
    """The visits in order, and the held-out AP after so many of them."""

    classes: Sequence[str]
    visits: list[Visit] = field(default_factory=list)
    held_out_ap: dict[int, float] = field(default_factory=dict)

    def review(self, start: int = 0, end: int | None = None) -> Review:
        visits = self.visits[start:end]
        return Review.of([v.shown for v in visits], [v.example.targets for v in visits])

    def curve(self, points: int = 10) -> Iterator[Point]:
        step = IMAGES_A_ROUND * math.ceil(len(self.visits) / IMAGES_A_ROUND / points)
        for start in range(0, len(self.visits), step):
            end = min(start + step, len(self.visits))
            so_far, lately = self.review(0, end), self.review(start, end)
            ap = self.held_out_ap.get(end)
            yield Point(end, so_far.true_count, lately.edits_saved(), so_far.edits_saved(), ap)

    def shown_boxes(self) -> dict[str, Any]:
        shown = ((visit.example.image, visit.shown) for visit in self.visits)
        return coco_document(self.classes, dict(enumerate(shown, start=1)), scores=True)


def replay(
    learner: Learner,
    classes: Sequence[str],
    examples: Sequence[Example],
    *,
    seconds_per_image: float = 2.0,
    order: Order = Order.COMBINED,
    seed: int = 0,
) -> Iterator[Job]:
    """Yield the job so far after each round. Stop whenever you like."""
    waiting = random.Random(seed).sample(examples, len(examples))
    selector = Selector(learner.detector, order)
    job = Job(classes)
    visits = job.visits
    pool = Pool(classes, [])
    while waiting:
        batch = []
        reserve = [example for example in waiting if is_reserved(example.image)]
        if reserve and len(pool.held_out) < held_out_wanted(len(visits)):
            batch.append(Visit(reserve[0], Boxes.empty(), None, held_out=True))
            waiting.remove(reserve[0])
        images, taken = [e.image for e in waiting], [visit.example.image for visit in visits]
        for place in selector.pick(images, IMAGES_A_ROUND - len(batch), taken, pool.box_rates):
            found = selector.boxes(images[place]) if learner.model else None
            shown = learner.model.suggestions(found) if learner.model and found else Boxes.empty()
            batch.append(Visit(waiting[place], shown, found, held_out=False))
        visits += batch
        done = {visit.example.image for visit in batch}
        waiting = [example for example in waiting if example.image not in done]

        pool = Pool.apart(
            classes,
            labelled=[visit.example for visit in visits if not visit.held_out],
            unlabelled=[example.image for example in waiting],
            held_out=[visit.example for visit in visits if visit.held_out],
        )
        if waiting and pool.box_rates.any():
            verdict = finish(learner.round(pool, Length(seconds_per_image * len(batch))))
            if verdict.outlook:
                job.held_out_ap[len(visits)] = verdict.outlook.ap
            selector.use(learner.model)
        yield job
