"""Which of the teacher's boxes the student is taught."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from ubt_core.data.pool import Pool
from ubt_core.modeling.protocol import Network
from ubt_core.modeling.suppression import detect, one_class_each
from ubt_core.structures.boxes import Boxes, Floats
from ubt_core.structures.targets import Targets
from ubt_core.training.calibration import LEAST_SCORE
from ubt_core.training.recipe import Recipe
from ubt_core.training.sampler import Sampler


class PseudoLabeller:
    """Thresholds the teacher's boxes, at a fixed score or at each class's rate in the labels."""

    def __init__(self, teacher: Network[Any], sampler: Sampler, threshold_images: int) -> None:
        self._teacher, self._sampler, self._first_images = teacher, sampler, threshold_images // 4
        self._recent: deque[Boxes] = deque(maxlen=threshold_images)

    def __call__(self, views: Sequence[Any], pool: Pool, recipe: Recipe) -> list[Targets]:
        if not self._recent:
            first = self._sampler.plain_unlabelled(pool, self._first_images)
            self._recent.extend(map(self._detect, first))
        detections = list(map(self._detect, views))
        self._recent.extend(detections)
        expected = pool.box_rates * len(self._recent)
        sure, doubtful = thresholds(Boxes.join(self._recent), expected, recipe)
        return [pseudo_labels(boxes, sure, doubtful) for boxes in detections]

    def forget(self) -> None:
        self._recent.clear()

    def _detect(self, view: Any) -> Boxes:
        return one_class_each(detect(self._teacher, view))


def pseudo_labels(detected: Boxes, sure: Floats, doubtful: Floats) -> Targets:
    """Boxes between their class's two thresholds are neither taught nor taken for background."""
    taught, kept = (detected.scores > each[detected.classes] for each in (sure, doubtful))
    return Targets(detected[taught], ignored=detected[kept & ~taught])


def thresholds(detected: Boxes, expected: Floats, recipe: Recipe) -> tuple[Floats, Floats]:
    """The sure and doubtful scores of each class, given how many of its objects are expected."""
    sure, doubtful = np.full((2, len(expected)), recipe.threshold or 0.0)
    if recipe.threshold is None:
        ranked = detected.best_first()
        for number, count in enumerate(expected):
            scores = np.append(ranked.scores[ranked.classes == number], 0).clip(min=LEAST_SCORE)
            places = [round(count * rate) for rate in (recipe.pseudo_rate, recipe.doubt_rate)]
            sure[number], doubtful[number] = scores.take(places, mode="clip")
    return sure, doubtful
