"""From a network's overlapping candidates to one box an object."""

from typing import Any

import torch
from torchvision.ops import batched_nms, nms

from ubt_core.boxes import Boxes
from ubt_core.detectors.protocol import Network

NMS_IOU = 0.5
SAME_OBJECT_IOU = 0.7


@torch.no_grad()
def detect(network: Network[Any], view: Any) -> Boxes:
    """The network's boxes after per-class NMS, best first."""
    return suppress_duplicates(network.candidates(view))


def suppress_duplicates(boxes: Boxes) -> Boxes:
    xyxy, scores, classes = map(torch.from_numpy, (boxes.xyxy, boxes.scores, boxes.classes))
    return boxes[batched_nms(xyxy, scores, classes, NMS_IOU).numpy()]


def one_class_each(boxes: Boxes) -> Boxes:
    """Keep only the likeliest class of an object that was found under several."""
    xyxy, scores = map(torch.from_numpy, (boxes.xyxy, boxes.scores))
    return boxes[nms(xyxy, scores, SAME_OBJECT_IOU).numpy()]
