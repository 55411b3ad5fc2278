"""Which of the teacher's boxes the student is taught."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ubt_core.boxes import Boxes, Floats
from ubt_core.data.pool import Targets
from ubt_core.training.recipe import Recipe

REMEMBERED_IMAGES = 128
LEAST_THRESHOLD = 0.2


def thresholds_for_rates(detections: Sequence[Boxes], rates: Floats) -> Floats:
    """For each class, the score that `rates` of its boxes per image are strictly above."""
    boxes = Boxes.join(detections).best_first()
    thresholds = np.zeros(len(rates))
    for index, rate in enumerate(rates):
        scores = boxes.scores[boxes.classes == index]
        wanted = round(rate * len(detections))
        if wanted < len(scores):
            thresholds[index] = scores[wanted]
    return thresholds


class PseudoLabeller:
    """Thresholds the teacher's boxes, by a fixed score or by how its recent scores fell."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.recent: deque[Boxes] = deque(maxlen=REMEMBERED_IMAGES)
        self._sure = self._doubtful = np.empty(0)

    def calibrate(self, labelled_rates: Floats) -> None:
        recipe = self._recipe
        if recipe.threshold is not None:
            self._sure = self._doubtful = np.full(len(labelled_rates), recipe.threshold)
        else:
            self._sure, self._doubtful = (
                thresholds_for_rates(self.recent, share * labelled_rates).clip(min=LEAST_THRESHOLD)
                for share in (recipe.pseudo_rate, recipe.doubt_rate)
            )

    def rates(self) -> list[float]:
        if not self.recent:
            return []
        boxes = Boxes.join(self.recent)
        taught = boxes.above(self._sure[boxes.classes]).classes
        return (np.bincount(taught, minlength=len(self._sure)) / len(self.recent)).tolist()

    def __call__(self, detected: Boxes) -> Targets:
        self.recent.append(detected)
        sure = detected.scores > self._sure[detected.classes]
        doubtful = detected.scores > self._doubtful[detected.classes]
        return Targets(detected[sure], ignored=detected[doubtful & ~sure])
