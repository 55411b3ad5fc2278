"""COCO average precision, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ubt_core.boxes import Boxes
from ubt_core.data.coco import coco_document
from ubt_core.data.pool import Example


class AveragePrecision(NamedTuple):
    """From 0 to 100."""

    ap: float
    ap50: float


def average_precision(
    predictions: Sequence[Boxes], examples: Sequence[Example], classes: Sequence[str]
) -> AveragePrecision:
    true = {i: (example.image, example.targets.boxes) for i, example in enumerate(examples, 1)}
    found = {
        i: (example.image, example.targets.judgeable(boxes))
        for i, (example, boxes) in enumerate(zip(examples, predictions, strict=True), 1)
    }
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _indexed(coco_document(classes, true, scores=False)),
            _indexed(coco_document(classes, found, scores=True)),
            "bbox",
        )
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    ap, ap50 = (100 * max(float(value), 0) for value in evaluation.stats[:2])
    return AveragePrecision(ap, ap50)


def _indexed(document: Any) -> COCO:
    coco = COCO()
    coco.dataset = document
    coco.createIndex()
    return coco
