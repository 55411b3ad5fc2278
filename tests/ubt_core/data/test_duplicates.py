import random
from pathlib import Path

import pytest

from ubt_core.data.duplicates import NEAR_DUPLICATE_BITS, DuplicateIndex
from ubt_core.structures.image_file import ImageFile


@pytest.mark.parametrize("scenes", [1, 40])
def test_the_index_finds_what_comparing_every_pair_finds(scenes):
    rng = random.Random(0)
    originals = [rng.getrandbits(64) for _ in range(scenes)]
    flips = (sum(1 << bit for bit in rng.sample(range(64), rng.randint(0, 7))) for _ in range(400))
    hashes = [rng.choice(originals) ^ flip for flip in flips]
    signed = [(dhash + 2**63) % 2**64 - 2**63 for dhash in hashes]
    images = [ImageFile(Path(), "", "", (9, 9), True, dhash) for dhash in signed]
    index = DuplicateIndex(images)
    for image, dhash in zip(images, hashes, strict=True):
        near = [n for n, x in enumerate(hashes) if (x ^ dhash).bit_count() <= NEAR_DUPLICATE_BITS]
        assert index.near(image).tolist() == near
