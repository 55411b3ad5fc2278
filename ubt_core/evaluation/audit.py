"""Acceptance sampling: whether a model's boxes are good enough on images that nobody opens.

The boxes are fixed first, and people then label a simple random sample of the images. The rest is
accepted only if the lower bounds on precision and on recall both reach what is wanted. As both
must pass, each may use the whole risk (an intersection–union test).
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ubt_core.errors import UserError
from ubt_core.evaluation.comparison import Comparison
from ubt_core.evaluation.intervals import CONFIDENCE, effective_size, lower_bound
from ubt_core.evaluation.scores import box_counts
from ubt_core.structures.boxes import Boxes, Floats, Integers
from ubt_core.structures.targets import Targets


@dataclass(frozen=True)
class Quality:
    precision: float
    recall: float

    def __post_init__(self) -> None:
        for name, value in (("precision", self.precision), ("recall", self.recall)):
            if not 0 < value < 1:
                raise UserError(f"The {name} must be between 0 and 1, such as 0.9, not {value:g}.")

    def __str__(self) -> str:
        return f"{100 * self.precision:.4g}% precision and {100 * self.recall:.4g}% recall"


@dataclass(frozen=True)
class Verdict:
    """`precision` and `recall` are those of the audited images. The bounds are for the rest."""

    accepted: bool
    images: int
    precision: float
    recall: float
    precision_bound: float
    recall_bound: float
    confidence: float
    summary: str


def draw_sample[K](keys: Sequence[K], size: int, seed: int | None = None) -> list[K]:
    return random.Random(seed).sample(keys, size)


def risk_of(attempt: int) -> float:
    """The error rate allowed to an attempt, counted from 1.

    It halves each time, so the total over all attempts stays within the limit.
    """
    return (1 - CONFIDENCE) * 0.5**attempt


def judge(
    audited: Sequence[tuple[Boxes, Targets | None]],
    unopened: int,
    wanted: Quality,
    attempt: int = 1,
) -> Verdict:
    """Decide on the `unopened` images, from the fixed boxes and the label of every sampled one."""
    right, shown, true = _counts(audited)
    precision, precision_bound = _share_and_bound(right, shown, unopened, risk_of(attempt))
    recall, recall_bound = _share_and_bound(right, true, unopened, risk_of(attempt))
    accepted = precision_bound >= wanted.precision and recall_bound >= wanted.recall
    summary = (
        f"The audit of {len(audited):,} images found {precision:.1%} precision and {recall:.1%} "
        f"recall. For the other {unopened:,}, it supports {_floored(precision_bound)} and "
        f"{_floored(recall_bound)} with {CONFIDENCE:.0%} confidence"
    )
    if accepted:
        summary += "."
    else:
        summary += f", which is short of {wanted}. "
        summary += _remedy(precision >= wanted.precision, recall >= wanted.recall)
        if skipped := sum(targets is None for _, targets in audited):
            summary += f" Skipped images count as all wrong, and the audit had {skipped}."
    figures = precision, recall, precision_bound, recall_bound
    return Verdict(accepted, len(audited), *figures, CONFIDENCE, summary)


def unopened_bound(
    share: ArrayLike, size: ArrayLike, audited: ArrayLike, unopened: ArrayLike, risk: float
) -> Floats:
    """The lower bound on the share among the unopened images.

    Args:
        share: The share in the audit.
        size: The audit's effective sample size, in boxes.
        audited, unopened: How many images with boxes are in the audit, and outside it.
    """
    rest = np.divide(unopened, np.add(audited, unopened))
    # The rest differs from the sample by its own variance too, so a small rest is harder to bound.
    korn_graubard = lower_bound(share, np.multiply(size, rest), risk)
    # No variance reveals rare images that are all wrong. As many as this may have gone unsampled.
    unsampled = np.floor(np.log(risk) / np.log(rest))
    return np.minimum(korn_graubard, 1 - unsampled / unopened).clip(min=0)


def _counts(audited: Sequence[tuple[Boxes, Targets | None]]) -> Integers:
    """Box counts for each image. A skipped image counts as all wrong, as it may have been hard."""
    compared = [Comparison.of(boxes, targets or Targets(boxes)) for boxes, targets in audited]
    counts = box_counts(compared)
    skipped = np.array([targets is None for _, targets in audited], bool)
    counts[0, skipped], counts[2, skipped] = 0, counts[2, skipped].clip(min=1)
    return counts


def _share_and_bound(
    hits: Integers, totals: Integers, unopened: int, risk: float
) -> tuple[float, float]:
    share, images = int(hits.sum()) / max(int(totals.sum()), 1), np.count_nonzero(totals)
    if not images or not unopened:
        return share, 0.0
    size = effective_size(hits, totals, risk)
    return share, float(unopened_bound(share, size, images, unopened * images / len(totals), risk))


def _floored(bound: float) -> str:
    """Format a bound rounded down, so that one that fails never looks as if it passed."""
    return f"{np.floor(1000 * bound) / 10:.1f}%"


def _remedy(precise_enough: bool, complete_enough: bool) -> str:
    if precise_enough and complete_enough:
        return (
            "The model may be good enough, but not by a margin that this audit can show. "
            "Ask for a little less, or label more images and try again."
        )
    fault = "misses too many objects" if precise_enough else "draws too many wrong boxes"
    return f"The model {fault}. Label more images and try again, or ask for less."
