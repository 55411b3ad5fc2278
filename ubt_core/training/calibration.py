"""The score above which a box is shown.

Showing a box saves an edit if it is right and costs one if it is wrong, so the threshold is the
score at which half of the boxes are right. Every new label is predicted before it is trained on,
and a logistic curve is fitted to those predictions. Recent images count most. A prior decides
while there are few, and fades as an old image does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ubt_core.evaluation.edits import Review

LEAST_SCORE = 0.2
"""A box below this is never shown, taught or kept."""
LEAST_R_PRECISION = 0.25
"""Jobs that cannot be learned stay near 0.1 to 0.2, and others pass this as boxes begin to pay."""


@dataclass
class Calibration:
    """The evidence for a threshold.

    Attributes:
        images: For each predicted image, oldest first: its boxes' scores, negated if wrong.
        top_boxes: For the same images: how many of the n best boxes were right, and n, which is
            the number of true boxes.
        prior: The threshold before any evidence.
        prior_width: Its standard deviation. It is narrow because the first images mislead: their
            boxes err together, and training on them then shifts the scores.
        slope: Of the log-odds of being right, against the score. It is gentler than a free fit
            would be, so that many wrong boxes raise the threshold even if their scores are low.
        half_life: In images, for the weight of older predictions.
    """

    images: list[list[float]] = field(default_factory=list)
    top_boxes: list[tuple[int, int]] = field(default_factory=list)
    prior: float = 0.7
    prior_width: float = 0.05
    slope: float = 8
    half_life: int = 8

    @property
    def capacity(self) -> int:
        return 5 * self.half_life

    def add(self, review: Review) -> None:
        self.images.append(np.where(review.overlaps > 0, review.scores, -review.scores).tolist())
        best = np.argsort(-review.scores)[: review.true_count]
        self.top_boxes.append((int(np.count_nonzero(review.overlaps[best])), review.true_count))
        del self.images[: -self.capacity], self.top_boxes[: -self.capacity]

    def r_precision(self) -> float:
        """The share of right boxes, if the teacher gives as many as there are. It starts at 0.5."""
        right, count = self._recent_sums(self.top_boxes)
        return (right + 1) / (count + 2)

    def is_worth_showing(self, threshold: float) -> bool:
        """A mostly wrong teacher must first have saved more edits than chance would."""
        passed = [np.extract(np.abs(scores) > threshold, scores) for scores in self.images]
        saved, shown = self._recent_sums([(np.sign(each).sum(), len(each)) for each in passed])
        return self.r_precision() > LEAST_R_PRECISION or saved > math.sqrt(shown)

    def threshold(self) -> float:
        grid = np.arange(LEAST_SCORE, 1, 0.005)
        log_posterior = -0.5 * ((grid - self.prior) / self.prior_width) ** 2
        for scores in self.images:
            log_odds = self.slope * np.sign(scores) * (np.abs(scores) - grid[:, None])
            log_posterior *= 0.5 ** (1 / self.half_life)
            log_posterior -= np.logaddexp(0, -log_odds).sum(axis=1)
        return round(float(grid[log_posterior.argmax()]), 3)

    def _recent_sums(self, pairs: Sequence[tuple[float, float]]) -> list[float]:
        weights = 0.5 ** (np.arange(len(pairs))[::-1] / self.half_life)
        return list((weights @ np.reshape(pairs, (-1, 2))).tolist())
