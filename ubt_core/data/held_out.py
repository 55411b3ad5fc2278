"""How many images are held out to measure the model, and how they are kept out of training."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from ubt_core.data.duplicates import hashes_of, resemble
from ubt_core.structures.boxes import Mask
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example

FIRST_AFTER_LABELS = 20
ENOUGH_HELD_OUT = 5
MOST_SCORED = 200
MOST_WITHHELD_SHARE = 0.2


def held_out_wanted(labelled_count: int, open_count: int) -> int:
    """How many images to hold out: 1 at 20 labelled images, 5 at 44, 10 at 119, 31 at 1,000.

    Each costs an unaided image, and serves only those still open. So fewer are worth it late.
    """
    due = math.isqrt(max(labelled_count - FIRST_AFTER_LABELS + 1, 0))
    return min(due, max(math.isqrt(open_count), ENOUGH_HELD_OUT))


def most_held_out(image_count: int) -> int:
    """How many images to reserve for holding out over a whole job, at most 60."""
    return min(math.isqrt(image_count), 60) if image_count > FIRST_AFTER_LABELS else 0


def resembling(images: Sequence[ImageFile], others: Sequence[ImageFile]) -> Mask:
    """(others, images) true where the two are near-duplicates, as frames of one video are."""
    hashes = hashes_of(images)
    near = [resemble(hashes, other) for other in others]
    return np.array(near, dtype=bool).reshape(len(others), len(images))


def kept_apart(
    labelled: Sequence[Example], held_out: Sequence[Example], trained_on: Collection[str]
) -> tuple[list[Example], list[Example]]:
    """The labels to train on and those to score on, with no near-duplicate across the two.

    A held-out image's near-duplicates are withheld from training. It goes unscored instead if
    one of them has been trained on, or if training would lose too many, as with a fixed camera.
    """
    digests = {example.image.digest for example in held_out}
    labelled = [example for example in labelled if example.image.digest not in digests]
    candidates = [example for example in held_out if example.image.key not in trained_on]
    candidates = candidates[:MOST_SCORED]
    trained = np.array([example.image.key in trained_on for example in labelled], dtype=bool)
    withheld, scored = np.zeros(len(labelled), dtype=bool), []
    pairs = resembling([e.image for e in labelled], [e.image for e in candidates])
    for example, near in zip(candidates, pairs, strict=True):
        affordable = (withheld | near).sum() <= MOST_WITHHELD_SHARE * len(labelled)
        if affordable and not (near & trained).any():
            withheld |= near
            scored.append(example)
    return [example for example, out in zip(labelled, withheld, strict=True) if not out], scored
