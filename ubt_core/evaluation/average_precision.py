"""COCO average precision.

It equals pycocotools', whose loop over every pair of boxes takes a second on a crowded image.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubt_core.evaluation.matching import (
    greedy_pairs,
    of_known_classes,
    same_class_iou,
    share_in_crowd,
)
from ubt_core.structures.boxes import Boxes, Floats, Integers
from ubt_core.structures.targets import Example, Targets

COCO_MAX_DETECTIONS = 100
IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
RIGHT, WRONG, IGNORED = 1, 0, -1


class AveragePrecision(NamedTuple):
    """From 0 to 100. A class with no true box has no score.

    Attributes:
        curves: (classes, 101) precision at IoU 0.5, at each hundredth of recall from 0 to 1.
    """

    ap: float
    ap50: float
    ap50_by_class: list[float | None]
    ap_by_class: list[float | None]
    curves: Floats


class Matches(NamedTuple):
    """What AP needs of one image's boxes. It is compact, as there may be thousands of them.

    Attributes:
        scores: (boxes,) in order of class.
        outcomes: (IoUs, boxes) whether each box is right, wrong or ignored.
        starts: (classes + 1,) where each class's boxes begin.
    """

    scores: NDArray[np.float32]
    outcomes: NDArray[np.int8]
    starts: Integers

    @classmethod
    def of(cls, boxes: Boxes, targets: Targets, class_count: int, most: int) -> Matches:
        """Match the best `most` boxes of each class."""
        counted = _best_of_each_class(of_known_classes(boxes, targets), most)
        starts = counted.classes.searchsorted(np.arange(class_count + 1))
        outcomes = _outcomes(counted, targets).astype(np.int8)
        return cls(counted.scores.astype(np.float32), outcomes, starts)


def average_precision(
    predictions: Sequence[Boxes], examples: Sequence[Example], classes: Sequence[str]
) -> AveragePrecision:
    most, pairs = max_detections(examples), zip(predictions, examples, strict=True)
    matches = [Matches.of(boxes, example.targets, len(classes), most) for boxes, example in pairs]
    return accumulate(matches, examples, classes)


def accumulate(
    matches: Sequence[Matches], examples: Sequence[Example], classes: Sequence[str]
) -> AveragePrecision:
    """The AP over these images, from the matches of each."""
    true = Boxes.join([example.targets.boxes for example in examples])
    true_counts = np.bincount(true.classes, minlength=len(classes))[: len(classes)]

    precision = np.zeros((len(classes), len(IOUS), len(RECALLS)))
    for index in np.flatnonzero(true_counts):
        parts = [(each, slice(*each.starts[index : index + 2])) for each in matches]
        scores = np.concatenate([each.scores[own] for each, own in parts])
        outcomes = np.hstack([each.outcomes[:, own] for each, own in parts])
        order = np.argsort(-scores, kind="stable")
        precision[index] = [_curve(row[order], true_counts[index]) for row in outcomes]
    ap, ap_by_class = _means(precision, true_counts)
    ap50, ap50_by_class = _means(precision[:, :1], true_counts)
    return AveragePrecision(ap, ap50, ap50_by_class, ap_by_class, precision[:, 0])


def max_detections(examples: Sequence[Example]) -> int:
    """COCO counts 100 boxes of a class in an image, which would cap the recall on a denser one."""
    most = max((np.bincount(e.targets.boxes.classes).max(initial=0) for e in examples), default=0)
    return COCO_MAX_DETECTIONS if most <= COCO_MAX_DETECTIONS else 4 * int(most)


def _best_of_each_class(boxes: Boxes, most: int) -> Boxes:
    boxes = boxes[np.lexsort((-boxes.scores, boxes.classes))]
    return boxes[np.arange(len(boxes)) - boxes.classes.searchsorted(boxes.classes) < most]


def _outcomes(boxes: Boxes, targets: Targets) -> Integers:
    """(IoUs, boxes): whether each box is right, wrong or ignored."""
    outcomes = np.where(share_in_crowd(boxes, targets.ignored) >= IOUS[:, None], IGNORED, WRONG)
    iou = same_class_iou(boxes, targets.boxes)
    near = np.flatnonzero(iou.max(axis=1, initial=0) >= IOUS[0])
    iou, scores = iou[near], boxes.scores[near]
    for row, least in zip(outcomes, IOUS, strict=True):
        row[near[greedy_pairs(iou, scores, least)[0]]] = RIGHT
    return outcomes


def _curve(outcomes: NDArray[np.int8], true_count: int) -> Floats:
    """The best precision at or beyond each recall, from the outcomes of boxes, best first."""
    ranks = np.flatnonzero(outcomes[outcomes != IGNORED]) + 1  # precision peaks at right boxes
    right = np.arange(1, len(ranks) + 1)
    precision = np.append(right / ranks, 0)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return best[np.searchsorted(right / true_count, RECALLS)]


def _means(precision: Floats, true_counts: Integers) -> tuple[float, list[float | None]]:
    means = zip(precision.mean((1, 2)).tolist(), true_counts, strict=True)
    by_class = [100 * mean if count else None for mean, count in means]
    scored = [mean for mean in by_class if mean is not None]
    return sum(scored) / max(len(scored), 1), by_class
