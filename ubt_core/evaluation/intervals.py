"""Confidence bounds on a share of boxes, with images as the independent units.

The boxes of one image succeed or fail together. Korn and Graubard's interval for clustered
samples (Survey Methodology 24, 1998) allows for that: it is the Clopper–Pearson interval on an
effective sample size, which comes from the variance between images.
"""

import numpy as np
from numpy.typing import ArrayLike

from ubt_core.evaluation.estimates import Estimate
from ubt_core.structures.boxes import Floats

CONFIDENCE = 0.9


def estimate_share(hits: ArrayLike, totals: ArrayLike) -> Estimate:
    """Hits over totals, from counts for each image, with its two-sided 90% interval."""
    hit, total = np.asarray(hits, float), np.asarray(totals, float)
    risk = (1 - CONFIDENCE) / 2
    share, size = _share(hit, total), effective_size(hit, total, risk)
    low, high = lower_bound(share, size, risk), 1 - lower_bound(1 - share, size, risk)
    return Estimate(share, float(low), float(high))


def effective_size(hits: ArrayLike, totals: ArrayLike, risk: float) -> float:
    """The effective sample size: how many independent boxes would give the same variance."""
    from scipy.special import stdtrit  # slow to import, and `ubt status` may need no interval

    hit, total = np.asarray(hits, float), np.asarray(totals, float)
    images, boxes, share = np.count_nonzero(total), total.sum(), _share(hit, total)
    if images < 2:
        return 0.0
    variance = ((hit - share * total) ** 2).sum() / boxes**2 * images / (images - 1)
    size = min(boxes, share * (1 - share) / variance) if variance else boxes
    return float(size * (stdtrit(boxes - 1, risk) / stdtrit(images - 1, risk)) ** 2)


def lower_bound(share: ArrayLike, size: ArrayLike, risk: float) -> Floats:
    """Clopper and Pearson's bound, which the true share is below with probability `risk`."""
    from scipy.special import betaincinv

    hits = np.multiply(share, size)
    return np.where(hits > 0, betaincinv(hits, np.subtract(size, hits) + 1, risk), 0.0)


def _share(hits: Floats, totals: Floats) -> float:
    return float(hits.sum() / max(totals.sum(), 1))
