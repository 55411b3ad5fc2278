"""Matching one image's predicted boxes to its true ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ubt_core.evaluation.matching import (
    greedy_pairs,
    of_known_classes,
    same_class_iou,
    share_in_crowd,
)
from ubt_core.structures.boxes import Boxes, Floats, Integers, Mask
from ubt_core.structures.targets import Targets

MATCH_IOU = 0.5


@dataclass(frozen=True)
class Comparison:
    """Boxes matched as COCO matches them at IoU 0.5.

    Attributes:
        shown: The predictions, less those that the labels cannot call right or wrong.
        true: The labelled objects.
        overlaps: Each prediction's IoU with the true box that it matches, or 0.
        found: Whether each true box is matched.
    """

    shown: Boxes
    true: Boxes
    overlaps: Floats
    found: Mask

    @classmethod
    def of(cls, shown: Boxes, targets: Targets) -> Comparison:
        shown, true = of_known_classes(shown, targets), targets.boxes
        iou = same_class_iou(shown, true)
        rows, columns = greedy_pairs(iou, shown.scores, MATCH_IOU)
        overlaps, found = np.zeros(len(shown)), np.zeros(len(true), bool)
        overlaps[rows], found[columns] = iou[rows, columns], True
        scored = (overlaps > 0) | (share_in_crowd(shown, targets.ignored) < MATCH_IOU)
        return cls(shown[scored], true, overlaps[scored], found)

    @property
    def right(self) -> Mask:
        """Whether each prediction is a true positive."""
        return self.overlaps > 0

    @property
    def missed(self) -> int:
        return int(np.count_nonzero(~self.found))

    @property
    def spurious(self) -> int:
        return int(np.count_nonzero(~self.right))

    @property
    def edits(self) -> int:
        """Boxes to add and boxes to delete."""
        return self.missed + self.spurious


def confusion_matrix(comparisons: Sequence[Comparison], class_count: int) -> Integers:
    """Counts by true class (row) and predicted class (column).

    The last column holds missed objects, and the last row spurious boxes.
    The diagonal holds just the true positives that precision and recall count.
    """
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for each in comparisons:
        right = each.true.classes[each.found]
        wrong, missed = each.shown[~each.right], each.true[~each.found]
        iou = wrong.iou(missed) * (wrong.classes[:, None] != missed.classes)
        rows, columns = greedy_pairs(iou, wrong.scores, MATCH_IOU)
        np.add.at(matrix, (right, right), 1)
        np.add.at(matrix, (missed.classes[columns], wrong.classes[rows]), 1)
        np.add.at(matrix[:, -1], np.delete(missed.classes, columns), 1)
        np.add.at(matrix[-1], np.delete(wrong.classes, rows), 1)
    return matrix


def worst_images(comparisons: Sequence[Comparison], most: int) -> list[int]:
    """The indices of the images that need most edits, worst first. Flawless ones are left out."""
    edits = np.array([each.edits for each in comparisons])
    return [int(index) for index in np.argsort(-edits, kind="stable")[:most] if edits[index]]
