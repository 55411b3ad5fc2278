"""Forecasts the right and the missed boxes on an image from the model's scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ubt_core.evaluation.comparison import Comparison
from ubt_core.structures.boxes import Boxes, Floats, Integers


class Forecast(NamedTuple):
    """What to expect of some images.

    Attributes:
        images, scores, chances: Each box's image, its score and its chance of being right.
        true: Each image's expected number of objects.
    """

    images: Integers
    scores: Floats
    chances: Floats
    true: Floats

    def counts(self, threshold: float) -> Floats:
        """(3, images): the right, shown and true boxes, if those above a score are shown."""
        kept, count = self.scores > threshold, len(self.true)
        right = np.bincount(self.images[kept], self.chances[kept], count)
        return np.stack([right, np.bincount(self.images[kept], minlength=count), self.true])


@dataclass(frozen=True)
class Forecaster:
    """Platt scaling of the scores, and a linear model of the objects that get no box at all."""

    platt: Floats
    undetected: Floats

    @classmethod
    def fit(cls, history: Sequence[Comparison]) -> Forecaster:
        """From predictions, low scores included, that were made before the labels."""
        from scipy.optimize import minimize, nnls

        images, scores = _flattened([each.shown for each in history])
        right = np.concatenate([each.right for each in history])
        hits, misses = right.sum(), (~right).sum()
        targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))  # Platt's smoothing

        def log_loss(platt: Floats) -> float:
            logits = _logits(platt, scores)
            return float((np.logaddexp(0, logits) - targets * logits).sum())

        platt = minimize(log_loss, [1.0, 0.0], bounds=[(0, None), (None, None)]).x
        features = _features(images, _chances(platt, scores), len(history))
        return cls(platt, nnls(features, [float(each.missed) for each in history])[0])

    def forecast(self, predictions: Sequence[Boxes]) -> Forecast:
        images, scores = _flattened(predictions)
        chances = _chances(self.platt, scores)
        features = _features(images, chances, len(predictions))
        return Forecast(images, scores, chances, features[:, 1] + features @ self.undetected)


def _flattened(predictions: Sequence[Boxes]) -> tuple[Integers, Floats]:
    images = np.repeat(np.arange(len(predictions)), [len(boxes) for boxes in predictions])
    return images, np.concatenate([boxes.scores for boxes in predictions])


def _logits(platt: Floats, scores: Floats) -> Floats:
    inside = scores.clip(1e-4, 1 - 1e-4)
    return platt[0] * np.log(inside / (1 - inside)) + platt[1]


def _chances(platt: Floats, scores: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -_logits(platt, scores)))


def _features(images: Integers, chances: Floats, count: int) -> Floats:
    """(images, 3): a constant, the expected number of right boxes, and its variance."""
    sums = [np.bincount(images, each, count) for each in (chances, chances * (1 - chances))]
    return np.column_stack([np.ones(count), *sums])
