"""What a model learns from."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ubt_core.boxes import Boxes, Floats
from ubt_core.data.images import ImageFile


@dataclass(frozen=True)
class Targets:
    """What is known of one image.

    Attributes:
        boxes: The objects. The rest is background, with the two exceptions below.
        ignored: Regions that are neither a target nor background.
        unknown_classes: Classes that nobody looked for, so the image is no negative for them.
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

    def judgeable(self, predicted: Boxes) -> Boxes:
        """The predictions that these targets can call right or wrong."""
        excused = predicted.iou(self.ignored).max(axis=1, initial=0) >= 0.5
        return predicted[~excused & ~np.isin(predicted.classes, list(self.unknown_classes))]


@dataclass(frozen=True)
class Example:
    image: ImageFile
    targets: Targets

    @property
    def fingerprint(self) -> int:
        """Changes when the picture or its labels do."""
        boxes, unknown = self.targets.boxes, self.targets.unknown_classes
        names = f"{self.image.digest} {sorted(unknown)}".encode()
        return zlib.crc32(names + boxes.xyxy.tobytes() + boxes.classes.tobytes())


@dataclass(frozen=True)
class Pool:
    """Class names, images to train on with and without labels, and images to judge by.

    `fresh` holds those of the labelled images that no earlier round has seen as they are now.
    """

    classes: Sequence[str]
    labelled: Sequence[Example]
    unlabelled: Sequence[ImageFile] = ()
    held_out: Sequence[Example] = ()
    fresh: Sequence[Example] = ()

    def box_rates(self) -> Floats:
        """Boxes per labelled image for each class, among the images searched for that class."""
        boxes, images = np.zeros(len(self.classes)), np.zeros(len(self.classes))
        for example in self.labelled:
            np.add.at(boxes, example.targets.boxes.classes, 1)
            images += 1
            images[list(example.targets.unknown_classes)] -= 1
        return boxes / images.clip(min=1)
