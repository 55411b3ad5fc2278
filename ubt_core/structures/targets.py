"""What is known of a labelled image."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ubt_core.structures.boxes import Boxes, Floats, Mask
from ubt_core.structures.image_file import ImageFile

LEAST_VISIBLE = 0.6

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True)
class Targets:
    """What is known of one image.

    Attributes:
        boxes: The objects. The rest is background, with the two exceptions below.
        ignored: Regions that are neither a target nor background.
        unknown_classes: Classes that nobody looked for, so they may be present without a box.
    """

    boxes: Boxes
    ignored: Boxes = field(default_factory=Boxes.empty)
    unknown_classes: frozenset[int] = frozenset()

    def merged(self, other: Targets) -> Targets:
        return Targets(
            Boxes.join([self.boxes, other.boxes]),
            Boxes.join([self.ignored, other.ignored]),
            self.unknown_classes | other.unknown_classes,
        )

    def ignoring(self, chosen: Mask) -> Targets:
        ignored = Boxes.join([self.ignored, self.boxes[chosen]])
        return replace(self, boxes=self.boxes[~chosen], ignored=ignored)

    def seen_through(self, window: Floats) -> Targets:
        """The targets within a crop. A box that is mostly outside it becomes an ignored region."""
        boxes = self.boxes.seen_through(window)
        cut = replace(boxes, xyxy=boxes.xyxy.clip(0, 1)).areas <= LEAST_VISIBLE * boxes.areas
        moved = replace(self, boxes=boxes, ignored=self.ignored.seen_through(window)).ignoring(cut)
        return replace(moved, boxes=moved.boxes.clipped(), ignored=moved.ignored.clipped())

    def scorable(self, predicted: Boxes) -> Boxes:
        """The predictions that these targets can call right or wrong."""
        excused = predicted.iou(self.ignored).max(axis=1, initial=0) >= 0.5
        return predicted[~excused & ~np.isin(predicted.classes, list(self.unknown_classes))]


@dataclass(frozen=True)
class Example:
    """A labelled image.

    Attributes:
        split: The split that a label file gave it, if any.
    """

    image: ImageFile
    targets: Targets
    split: Split | None = None

    @cached_property
    def fingerprint(self) -> int:
        """Changes when the picture or its labels do."""
        boxes, unknown = self.targets.boxes, self.targets.unknown_classes
        names = f"{self.image.digest} {sorted(unknown)}".encode()
        return zlib.crc32(names + boxes.xyxy.tobytes() + boxes.classes.tobytes())
