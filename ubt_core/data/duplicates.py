"""Finding near-duplicate images by their 64-bit difference hashes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ubt_core.structures.boxes import Integers, Mask
from ubt_core.structures.image_file import ImageFile

NEAR_DUPLICATE_BITS = 6
PARTS = NEAR_DUPLICATE_BITS + 1
PART_MASKS = [sum(1 << bit for bit in range(first, 64, PARTS)) for first in range(PARTS)]
"""With one more part than there are differing bits, near-duplicates agree in a whole part."""


def hashes_of(images: Sequence[ImageFile]) -> Integers:
    return np.array([image.dhash for image in images], dtype=np.int64)


def resemble(hashes: Integers, image: ImageFile) -> Mask:
    """Whether each hash is that of a near-duplicate of the image."""
    return np.bitwise_count((hashes ^ image.dhash).view(np.uint64)) <= NEAR_DUPLICATE_BITS


class DuplicateIndex:
    """Compares an image only with those that share a part of its hash (multi-index hashing)."""

    def __init__(self, images: Sequence[ImageFile]) -> None:
        self._hashes = hashes_of(images)
        buckets = defaultdict(list)
        for index, image in enumerate(images):
            for mask in PART_MASKS:
                buckets[mask, image.dhash & mask].append(index)
        self._buckets = {key: np.array(indices) for key, indices in buckets.items()}

    def near(self, image: ImageFile) -> Integers:
        """The indices of the image's near-duplicates, in order."""
        nothing = np.empty(0, np.int64)
        buckets = [self._buckets.get((mask, image.dhash & mask), nothing) for mask in PART_MASKS]
        if sum(map(len, buckets)) > len(self._hashes) / 4:  # a scan is quicker if most look alike
            return np.flatnonzero(resemble(self._hashes, image))
        candidates = np.concatenate(buckets)
        return np.unique(candidates[resemble(self._hashes[candidates], image)])
