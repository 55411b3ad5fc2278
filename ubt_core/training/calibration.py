"""The score above which a box is shown.

Showing a box saves an edit if it is right and costs one if it is wrong, so the threshold is the
score at which half of the boxes are right. Every new label is predicted before it is trained on,
and a logistic curve is fitted to those predictions. Recent images count most, and a prior decides
while there are few.
"""

from dataclasses import dataclass, field

import numpy as np

from ubt_core.evaluation.edits import Review

LEAST_SCORE = 0.2
"""A box below this is never shown, taught or kept."""


@dataclass
class Calibration:
    """The evidence for a threshold.

    Attributes:
        images: For each predicted image, oldest first: its boxes' scores, negated if wrong.
        top_boxes: For the same images: how many of the n best boxes were right, and n, which is
            the number of true boxes.
        prior: The threshold before any evidence.
        prior_width: Its standard deviation.
        slope: Of the log-odds of being right, against the score. It is gentler than a free fit
            would be, so that many wrong boxes raise the threshold even if their scores are low.
        half_life: In images, for the weight of older predictions.
    """

    images: list[list[float]] = field(default_factory=list)
    top_boxes: list[tuple[int, int]] = field(default_factory=list)
    prior: float = 0.6
    prior_width: float = 0.1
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
        weights = 0.5 ** (np.arange(len(self.top_boxes))[::-1] / self.half_life)
        right, count = weights @ np.reshape(self.top_boxes, (-1, 2))
        return float((right + 1) / (count + 2))

    def threshold(self) -> float:
        grid = np.arange(LEAST_SCORE, 1, 0.005)
        log_posterior = -0.5 * ((grid - self.prior) / self.prior_width) ** 2
        for age, scores in enumerate(reversed(self.images)):
            log_odds = self.slope * np.sign(scores) * (np.abs(scores) - grid[:, None])
            log_posterior -= 0.5 ** (age / self.half_life) * np.logaddexp(0, -log_odds).sum(axis=1)
        return round(float(grid[log_posterior.argmax()]), 3)
