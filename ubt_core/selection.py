"""Which images are most worth a person's time."""

import numpy as np

from ubt_core.boxes import Boxes

LEAST_SCORE = 0.2


def uncertainty(detected: Boxes, threshold: float) -> float:
    """From 0 to 1: how near the boxes' scores are to the threshold. An empty image gets 0.5."""
    scores = detected.above(LEAST_SCORE).scores
    closeness = np.exp(-(((scores - threshold) / 0.2) ** 2))
    return float((closeness.sum() + 0.5) / (len(scores) + 1))
