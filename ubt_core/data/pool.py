"""What a model learns from."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ubt_core.boxes import Boxes, Floats, Integers, Mask
from ubt_core.data.held_out import is_reserved
from ubt_core.data.image_file import ImageFile

LEAST_VISIBLE = 0.6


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

    def ignoring(self, chosen: Mask) -> Targets:
        ignored = Boxes.join([self.ignored, self.boxes[chosen]])
        return replace(self, boxes=self.boxes[~chosen], ignored=ignored)

    def seen_through(self, window: Floats) -> Targets:
        """As a crop shows them. A box of which it shows too little is ignored."""
        boxes = self.boxes.seen_through(window)
        cut = replace(boxes, xyxy=boxes.xyxy.clip(0, 1)).areas <= LEAST_VISIBLE * boxes.areas
        moved = replace(self, boxes=boxes, ignored=self.ignored.seen_through(window)).ignoring(cut)
        return replace(moved, boxes=moved.boxes.clipped(), ignored=moved.ignored.clipped())

    def judgeable(self, predicted: Boxes) -> Boxes:
        """The predictions that these targets can call right or wrong."""
        excused = predicted.iou(self.ignored).max(axis=1, initial=0) >= 0.5
        return predicted[~excused & ~np.isin(predicted.classes, list(self.unknown_classes))]


@dataclass(frozen=True)
class Example:
    image: ImageFile
    targets: Targets

    @cached_property
    def fingerprint(self) -> int:
        """Changes when the picture or its labels do."""
        boxes, unknown = self.targets.boxes, self.targets.unknown_classes
        names = f"{self.image.digest} {sorted(unknown)}".encode()
        return zlib.crc32(names + boxes.xyxy.tobytes() + boxes.classes.tobytes())


@dataclass(frozen=True)
class Pool:
    """Class names, images to train on with and without labels, and images to judge by.

    `fresh` holds those of the labelled images that no earlier round has seen as they are now.
    `seeded` holds unlabelled images with another detector's boxes, which are pseudo-labels.
    """

    classes: Sequence[str]
    labelled: Sequence[Example]
    unlabelled: Sequence[ImageFile] = ()
    held_out: Sequence[Example] = ()
    fresh: Sequence[Example] = ()
    seeded: Sequence[Example] = ()

    @classmethod
    def apart(
        cls,
        classes: Sequence[str],
        labelled: Sequence[Example],
        unlabelled: Sequence[ImageFile],
        held_out: Sequence[Example],
    ) -> Pool:
        """A job's pool, in which no picture that is or may be held out is trained on."""
        kept_back = {example.image.digest for example in held_out}
        labelled = [example for example in labelled if example.image.digest not in kept_back]
        known = {example.image.digest for example in labelled}
        unlabelled = [i for i in unlabelled if i.digest not in known and not is_reserved(i)]
        return cls(classes, labelled, unlabelled, held_out)

    def seeded_with(self, seeds: Mapping[ImageFile, Boxes]) -> Pool:
        """What lies outside the seeds is not taken for background."""
        every_class = frozenset(range(len(self.classes)))
        seeded = [
            Example(image, Targets(seeds[image], unknown_classes=every_class))
            for image in self.unlabelled
            if seeds.get(image)
        ]
        return replace(self, seeded=seeded)

    @cached_property
    def box_counts(self) -> Integers:
        classes = Boxes.join([example.targets.boxes for example in self.labelled]).classes
        return np.bincount(classes, minlength=len(self.classes))

    @cached_property
    def box_rates(self) -> Floats:
        """Boxes per labelled image for each class, among the images searched for that class."""
        unknown = [number for e in self.labelled for number in e.targets.unknown_classes]
        unsearched = np.bincount(np.array(unknown, dtype=int), minlength=len(self.classes))
        return self.box_counts / (len(self.labelled) - unsearched).clip(min=1)


def balanced_places(examples: Sequence[Example], count: int) -> list[int]:
    """A random sample that gives each class an even share, and changes little as examples come."""
    seen: Counter[int] = Counter()
    ranks = {}
    for place in sorted(range(len(examples)), key=lambda place: examples[place].image.digest):
        classes = set(examples[place].targets.boxes.classes.tolist()) or {-1}
        ranks[place] = min(seen[number] for number in classes)
        seen.update(classes)
    return sorted(sorted(ranks, key=ranks.__getitem__)[:count])
