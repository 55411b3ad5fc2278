"""Splitting images into train, val and test, which the code calls sides.

Images are related if they are near-duplicates, or frames of one stretch of video.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np

from ubt_core.data.duplicates import DuplicateIndex
from ubt_core.structures.boxes import Integers, Mask
from ubt_core.structures.image_file import ImageFile

Side = Literal["train", "val", "test", "neither"]
"""`neither` is for an image that would leak from one side to another."""

Group = tuple[str, ...]
"""The digests of images that must share a side."""

STRETCH_SECONDS = 60
GAP_SECONDS = 5
"""Frames on different sides are further apart than this."""


def assign_sides(
    classes: Mapping[ImageFile, Collection[int]],
    shares: Mapping[Side, float],
    drawn: Mapping[str, Side] = {},
    imported: Mapping[str, Side] = {},
) -> dict[str, Side]:
    """A side for each picture, by digest.

    Args:
        classes: The classes that each image has boxes of.
        shares: Those of `val` and `test` among the images that were not imported.
        drawn, imported: Sides that stay. New images join those that they are related to.
    """
    images = sorted(classes, key=lambda image: (image.digest, image.name))
    sides = {
        x.digest: side for x in images if (side := imported.get(x.digest, drawn.get(x.digest)))
    }
    relations = _Relations(images)
    # The frames that open a stretch come last, or they would chain a whole video together.
    opening = (relations.seconds >= STRETCH_SECONDS) & (
        relations.seconds % STRETCH_SECONDS < GAP_SECONDS
    )
    by_digest = {image.digest: set(classes[image]) for image in images}
    for among in (~opening, opening):
        relations.join_sides(among, sides)
        free = list(relations.groups(among, sides))
        sides |= {digest: "train" for group in free for digest in group}
        for side, share in shares.items():
            if share and free:
                _Drawing(free, by_digest, sides, side).fill(share, sides.keys() - imported.keys())
    return sides


def sides_for_training(
    images: Sequence[ImageFile], others: Sequence[ImageFile], sides: Mapping[str, Side]
) -> dict[str, Side]:
    """Sides for training-only images: `neither` if related to a val or test image, else `train`."""
    kept_back = [image for image in others if sides[image.digest] in ("val", "test")]
    relations = _Relations(kept_back)
    return {image.digest: "neither" if len(relations.of(image)) else "train" for image in images}


class _Relations:
    def __init__(self, images: Sequence[ImageFile]) -> None:
        self._images = images
        self._duplicates = DuplicateIndex(images)
        self.seconds = np.zeros(len(images))
        stretches = defaultdict(list)
        for index, image in enumerate(images):
            if time := image.video_time:
                self.seconds[index] = time.seconds
                stretches[time.video, time.seconds // STRETCH_SECONDS].append(index)
        self._stretches = {key: np.array(indices) for key, indices in stretches.items()}

    def of(self, image: ImageFile) -> Integers:
        """The indices of the images that are related to this one, in order."""
        related = self._duplicates.near(image)
        if not (time := image.video_time):
            return related
        own, frames = time.seconds // STRETCH_SECONDS, [related]
        for stretch in (own - 1, own, own + 1):
            if (found := self._stretches.get((time.video, stretch))) is not None:
                is_close = abs(self.seconds[found] - time.seconds) <= GAP_SECONDS
                frames.append(found if stretch == own else found[is_close])
        # A stable sort merges these sorted runs in linear time, which `np.unique` does not.
        merged = np.sort(np.concatenate(frames), kind="stable")
        return merged[np.diff(merged, prepend=-1) > 0]

    def join_sides(self, among: Mask, sides: dict[str, Side]) -> None:
        """Give images without a side the side of their related images, breadth first."""
        known = np.array([sides.get(image.digest, "") for image in self._images], dtype="U7")
        placed, waiting = ~np.isin(known, ["", "neither"]), among & (known == "")
        candidates = np.flatnonzero(waiting).tolist() if placed.any() else []
        queue = [index for index in candidates if placed[self.of(self._images[index])].any()]
        waiting[queue] = False
        for index in queue:
            related = self.of(image := self._images[index])
            first, *others = np.unique(known[related[placed[related]]]).tolist()
            known[index] = sides.setdefault(image.digest, "neither" if others else first)
            if known[index] != "neither":
                placed[index] = True
                queue += related[waiting[related]].tolist()
                waiting[related] = False

    def groups(self, among: Mask, sides: Mapping[str, Side]) -> Iterator[Group]:
        """Each chain of related images that have no side yet."""
        waiting = among & np.array([x.digest not in sides for x in self._images], dtype=bool)
        for first in np.flatnonzero(waiting).tolist():
            if waiting[first]:
                members, waiting[first] = [first], False
                for index in members:
                    related = self.of(self._images[index])
                    members += related[waiting[related]].tolist()
                    waiting[related] = False
                yield tuple(dict.fromkeys(self._images[index].digest for index in members))


class _Drawing:
    """Moves groups from `train` to one other side. Training keeps an image of every class."""

    def __init__(
        self,
        groups: list[Group],
        classes: Mapping[str, set[int]],
        sides: dict[str, Side],
        side: Side,
    ) -> None:
        self._classes, self._sides, self._side = classes, sides, side
        self._groups = {x: self._counts(x) for x in groups if sides[x[0]] == "train"}
        self._trained = self._counts([digest for digest in sides if sides[digest] == "train"])
        self._covered = set(self._counts([digest for digest in sides if sides[digest] == side]))
        self._room = 0

    def fill(self, share: float, counted: Collection[str]) -> None:
        """Give the side every class, the rarest first, and then its share of the `counted` images.

        A class with enough images for the share to hold one gets in even if the side is full.
        """
        wanted = round(share * len(counted))
        self._room = wanted - sum(self._sides[digest] == self._side for digest in counted)
        for number, count in reversed(self._counts(self._sides).most_common()):
            if number not in self._covered:
                self._include(number, max(wanted, 1) if count * share >= 1 else self._room)
        for may_overshoot in (False, True):
            for group in list(self._groups):
                if len(group) < 2 * self._room if may_overshoot else len(group) <= self._room:
                    self._take(group)
        if self._side not in self._sides.values():
            half = sum(side == "train" for side in self._sides.values()) / 2
            self._take_first([x for x in sorted(self._groups, key=len) if len(x) <= half])

    def _include(self, number: int, most_images: int) -> None:
        def rank(group: Group) -> tuple[bool, int, int]:
            gained = self._groups[group].keys() - self._covered
            return len(group) > max(self._room, 1), -len(gained), len(group)

        holding = (group for group, counts in self._groups.items() if number in counts)
        self._take_first(sorted((x for x in holding if len(x) <= most_images), key=rank))

    def _take_first(self, groups: list[Group]) -> None:
        for group in groups:
            if self._take(group):
                return

    def _take(self, group: Group) -> bool:
        counts = self._groups[group]
        if any(self._trained[number] == count for number, count in counts.items()):
            return False
        del self._groups[group]
        self._trained.subtract(counts)
        self._covered.update(counts)
        self._room -= len(group)
        self._sides |= dict.fromkeys(group, self._side)
        return True

    def _counts(self, digests: Collection[str]) -> Counter[int]:
        return Counter(number for digest in digests for number in self._classes[digest])
