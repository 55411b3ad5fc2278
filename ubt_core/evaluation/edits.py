"""Edits saved: 1 − (boxes to add + boxes to delete) / true boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubt_core.evaluation.comparison import MATCH_IOU, Comparison
from ubt_core.structures.boxes import Boxes, Floats
from ubt_core.structures.targets import Targets

__all__ = ["MATCH_IOU", "TIGHT_IOU", "Review", "edits_avoided", "edits_saved", "match"]

TIGHT_IOU = 0.75


def edits_avoided(right: int, shown: int) -> int:
    """Boxes that need no drawing, less those that need deleting."""
    return right - (shown - right)


def edits_saved(right: int, shown: int, true: int, loose: int = 0) -> float:
    """Drawing by hand scores 0. Each of the `loose` right boxes costs half an edit."""
    return (edits_avoided(right, shown) - loose / 2) / max(true, 1)


def match(suggested: Boxes, true: Boxes) -> Floats:
    """Each suggestion's IoU with the true box that it matches, or 0. Higher scores match first."""
    return Comparison.of(suggested, Targets(true)).overlaps


@dataclass(frozen=True)
class Review:
    """The suggestions on many images, each with its score and its IoU with the matched true box."""

    scores: Floats
    overlaps: Floats
    true_count: int

    @classmethod
    def of(cls, suggestions: Sequence[Boxes], truths: Sequence[Targets]) -> "Review":
        compared = [Comparison.of(*pair) for pair in zip(suggestions, truths, strict=True)]
        return cls(
            np.concatenate([np.empty(0), *(each.shown.scores for each in compared)]),
            np.concatenate([np.empty(0), *(each.overlaps for each in compared)]),
            sum(len(each.true) for each in compared),
        )

    @property
    def right_count(self) -> int:
        return int(np.count_nonzero(self.overlaps))

    @property
    def edits_avoided(self) -> int:
        return edits_avoided(self.right_count, len(self.overlaps))

    def edits_saved(self, threshold: float = 0.0, *, strict: bool = False) -> float:
        """With `strict`, a box below IoU 0.75 costs half an edit."""
        shown = self.overlaps[self.scores > threshold]
        right = shown[shown > 0]
        loose = int((right < TIGHT_IOU).sum()) if strict else 0
        return edits_saved(len(right), len(shown), self.true_count, loose)
