"""Which images are most worth a person's time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ubt_core.boxes import Boxes, Floats
from ubt_core.data.held_out import is_reserved
from ubt_core.data.images import ImageFile
from ubt_core.detectors.protocol import Detector
from ubt_core.detectors.suppression import one_class_each
from ubt_core.model import Model
from ubt_core.orders import Order

LEAST_SCORE = 0.2
SHORTLIST = 64
"""The most images that are scored afresh for one pick, however large the pool."""
COMPARED = 200
"""Variety is sought among so many of the most useful images, against as many already taken."""


def uncertainty(detected: Boxes, threshold: float) -> float:
    """From 0 to 1: how near the boxes' scores are to the threshold. An empty image gets 0.5."""
    closeness = np.exp(-(((detected.scores - threshold) / 0.2) ** 2))
    return float((closeness.sum() + 0.5) / (len(detected) + 1))


def rarity(detected: Boxes, box_rates: Floats) -> float:
    """From 0 to 1: how much of what was found belongs to classes with few labels."""
    scarcity = 1 - np.sqrt(box_rates / max(box_rates.max(), 1e-9))
    return float((scarcity[detected.classes] * detected.scores).sum() / (detected.scores.sum() + 1))


def varied(usefulness: Floats, looks: Floats, taken: Floats, count: int) -> list[int]:
    """Pick the most useful, each discounted for resembling one already taken.

    Beyond the usual distance between two images nothing is gained, so oddities get no bonus.
    """
    pool = np.argsort(-usefulness, kind="stable")[: max(COMPARED, count)]
    distances = 1 - looks[pool] @ looks[pool].T
    usual = max(float(np.median(distances)), 1e-6)
    nearest = (1 - looks[pool] @ taken.T).min(axis=1, initial=usual)
    picks: list[int] = []
    for _ in range(min(count, len(pool))):
        worth = usefulness[pool] * (nearest.clip(0, usual) / usual + 1e-3)
        worth[picks] = -np.inf
        picks.append(int(worth.argmax()))
        nearest = np.minimum(nearest, distances[picks[-1]])
    return pool[picks].tolist()


class Selector:
    """Scores images with the served model, once each, and picks the next ones to label."""

    def __init__(self, detector: Detector[Any], order: Order = Order.COMBINED) -> None:
        self._detector = detector
        self._order = order
        self._model: Model | None = None
        self._boxes: dict[str, Boxes] = {}
        self._usefulness: dict[str, float] = {}
        self._looks: dict[str, Floats] = {}

    def use(self, model: Model | None) -> None:
        self._model = model
        self._boxes.clear()

    def is_scored(self, image: ImageFile) -> bool:
        return image.digest in self._boxes

    def boxes(self, image: ImageFile) -> Boxes:
        """What the model finds, best first, down to well below what it would show."""
        if not self._model:
            return Boxes.empty()
        if image.digest not in self._boxes:
            self._boxes[image.digest] = one_class_each(self._model.detect(image).above(LEAST_SCORE))
        return self._boxes[image.digest]

    def pick(
        self, images: Sequence[ImageFile], count: int, taken: Sequence[ImageFile], box_rates: Floats
    ) -> list[int]:
        """Indices into `images`, which come in random order. `taken` are labelled or queued."""
        places = [place for place, image in enumerate(images) if not is_reserved(image)]
        places = places or list(range(len(images)))  # those that may be held out go last
        if self._order is Order.RANDOM or not places:
            return places[:count]
        unscored = [place for place in places if not self.is_scored(images[place])]
        unscored.sort(key=lambda place: -self._usefulness.get(images[place].digest, np.inf))
        places = sorted(set(places) - set(unscored[SHORTLIST:]))
        usefulness = np.array([self._assess(images[place], box_rates) for place in places])
        if self._order is Order.UNCERTAINTY:
            return [places[index] for index in np.argsort(-usefulness, kind="stable")[:count]]
        looks = np.array([self._look(images[place]) for place in places])
        others = np.reshape(
            [self._look(image) for image in taken[-COMPARED:]], (-1, looks.shape[1])
        )
        return [places[index] for index in varied(usefulness, looks, others, count)]

    def _assess(self, image: ImageFile, box_rates: Floats) -> float:
        if not self._model:
            return 1.0
        boxes = self.boxes(image)
        usefulness = uncertainty(boxes, self._model.threshold)
        if self._order is Order.COMBINED:
            usefulness += rarity(boxes, box_rates)
        self._usefulness[image.digest] = usefulness
        return usefulness

    def _look(self, image: ImageFile) -> Floats:
        if image.digest not in self._looks:
            self._looks[image.digest] = self._detector.look(image)
        return self._looks[image.digest]
