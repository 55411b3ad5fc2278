"""Tiles, which are parts of an image that the detector treats as separate images."""

from __future__ import annotations

import hashlib
import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from ubt_core.data.images import read_image
from ubt_core.structures.boxes import Floats
from ubt_core.structures.image_file import ImageFile

_DECODING = threading.Lock()


@dataclass(frozen=True)
class Tile(ImageFile):
    """Its size and digest are its own. `corners` are xyxy fractions of the `whole` image."""

    whole: ImageFile
    corners: tuple[float, ...]

    @classmethod
    def of(cls, image: ImageFile, window: Floats) -> Tile:
        left, top, right, bottom = pixels = (window * (image.size * 2)).round().astype(int).tolist()
        digest = hashlib.sha256(f"{image.digest} {pixels}".encode()).hexdigest()
        corners = tuple((np.array(pixels) / (image.size * 2)).tolist())
        size = right - left, bottom - top
        own: dict[str, Any] = {"digest": digest, "size": size, "whole": image, "corners": corners}
        return cls(**vars(image) | own)

    @property
    def window(self) -> Floats:
        return np.array(self.corners)


@dataclass(frozen=True)
class Scaled(ImageFile):
    """A whole image, to be seen at `scale` times the detector's usual resolution."""

    scale: float


def scale_of(image: ImageFile) -> float:
    return image.scale if isinstance(image, Scaled) else 1.0


def picture_of(image: ImageFile, least_side: int) -> Image.Image:
    """An image or a tile, as `read_image` gives it."""
    if not isinstance(image, Tile):
        return read_image(image.path, least_side)
    share = min(image.window[2:] - image.window[:2])
    least = 2 ** math.ceil(math.log2(least_side / share))  # the same for all of an image's tiles
    with _DECODING:
        whole = _whole_picture(image.whole, least)
    return whole.crop(tuple((image.window * (whole.size * 2)).round()))


@lru_cache(maxsize=1)
def _whole_picture(image: ImageFile, least_side: int) -> Image.Image:
    """Tiles come one image after another, so each image is decoded once."""
    return read_image(image.path, least_side)
