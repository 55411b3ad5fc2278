"""What labelling an image is worth under each order, for a whole pool at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ubt_core.boxes import Boxes, Floats
from ubt_core.evaluation.edits import MATCH_IOU
from ubt_core.orders import Order

OPENING_COST = 2.0
"""Looking an image over costs as much as reviewing this many boxes."""


class Sighting(NamedTuple):
    """The teacher's boxes on one image, and from 0 to 1 how far the student disputes each."""

    boxes: Boxes
    disputes: Floats


def disputes(teacher: Boxes, student: Boxes) -> Floats:
    """For each of the teacher's boxes, the larger of the student's gaps in place and in score."""
    if not len(student):
        return np.ones(len(teacher))
    overlaps = teacher.iou(student) * (teacher.classes[:, None] == student.classes)
    in_place = (1 - overlaps.max(axis=1)) / (1 - MATCH_IOU)
    in_score = abs(teacher.scores - student.scores[overlaps.argmax(axis=1)]) / 0.25
    return np.maximum(in_place, in_score).clip(max=1)


class Survey:
    """The sightings on many images. Each measure gives one number an image."""

    def __init__(self, sightings: Sequence[Sighting], threshold: float, box_rates: Floats) -> None:
        classes = np.concatenate([sighting.boxes.classes for sighting in sightings])
        self._counts = np.array([len(sighting.boxes) for sighting in sightings])
        self._images = np.repeat(np.arange(len(sightings)), self._counts)
        self._scores = np.concatenate([sighting.boxes.scores for sighting in sightings])
        self._disputes = np.concatenate([sighting.disputes for sighting in sightings])
        self._closeness = np.exp(-(((self._scores - threshold) / 0.2) ** 2))
        self._chances = 1 / (1 + np.exp((threshold - self._scores) / 0.1))
        self._commonness = (box_rates / max(box_rates.max(), 1e-9))[classes]

    def uncertainty(self) -> Floats:
        """From 0 to 1: how near the scores are to the threshold. An empty image gets 0.5."""
        return (self._total(self._closeness) + 0.5) / (self._counts + 1)

    def disagreement(self) -> Floats:
        """From 0 to 1: how far the student disputes what the teacher found."""
        return self._share(self._disputes)

    def rarity(self) -> Floats:
        """From 0 to 1: how much of what was found belongs to classes with few labels."""
        return self._share(1 - np.sqrt(self._commonness))

    def cost(self) -> Floats:
        """The boxes that the image is likely to hold, and a little for opening it."""
        return self._total(self._chances) + OPENING_COST

    def combined(self) -> Floats:
        return self.uncertainty() + self.disagreement() + self.rarity()

    def per_box(self) -> Floats:
        """One image's boxes are alike, so n of them teach as much as √n, and cost n."""
        return self.combined() / np.sqrt(self.cost())

    def balanced(self) -> Floats:
        """Per box, where one of a class that is ten times as rare is worth up to ten."""
        worth = (0.5 + self._closeness + self._disputes) / (self._commonness + 0.05)
        return (self._total(self._chances * worth) + OPENING_COST) / self.cost()

    def sparse(self) -> Floats:
        """Crowded images wait until the model can do most of their work."""
        return (1 + self.combined()) / self.cost()

    def _share(self, by_box: Floats) -> Floats:
        return self._total(by_box * self._scores) / (self._total(self._scores) + 1)

    def _total(self, by_box: Floats) -> Floats:
        return np.bincount(self._images, by_box, len(self._counts)).astype(np.float64)


USEFULNESS: dict[Order, Callable[[Survey], Floats]] = {
    Order.COMBINED: Survey.combined,
    Order.PER_BOX: Survey.per_box,
    Order.BALANCED: Survey.balanced,
    Order.SPARSE: Survey.sparse,
    Order.UNCERTAINTY: Survey.uncertainty,
}
