"""Large images with small objects are seen in overlapping tiles, and once whole."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ubt_core.boxes import Boxes, Floats
from ubt_core.data.images import ImageFile
from ubt_core.data.pool import Example, Pool

SMALL_SIDE = 0.055
"""A small object's side, as a share of what the detector sees, that it still finds well."""
TILE_PIXELS = 550
"""Tiles smaller than about this many pixels a side would show nothing new."""
OVERLAP = 0.14
EDGE = 0.005
UNLABELLED_TILES = 400


@dataclass(frozen=True)
class Tiling:
    """`zoom` is how many times narrower than the image a tile is. At 1, there are none."""

    zoom: float = 1.0

    def suited_to(self, examples: Sequence[Example], most_zoom: float) -> Tiling:
        """The tiling that these boxes ask for. A change costs new features, so it must be large."""
        sides = np.sqrt(Boxes.join([example.targets.boxes for example in examples]).areas)
        if not len(sides):
            return self
        sharpest = max(_sharpest_zoom(example.image) for example in examples)
        wanted = max(min(SMALL_SIDE / float(np.quantile(sides, 0.25)), sharpest, most_zoom), 1.0)
        return self if 0.6 < wanted / self.zoom < 1 / 0.6 else Tiling(round(wanted, 1))

    def parts(self, image: ImageFile) -> list[ImageFile]:
        """The whole image, and then its tiles."""
        return [image, *(_tile(image, window) for window in self._windows(image))]

    def gather(self, image: ImageFile, find: Callable[[ImageFile], Boxes]) -> Boxes:
        """What `find` sees in the parts, on the whole image. Duplicates are left to NMS."""
        whole, *tiles = self.parts(image)
        found = [find(whole)]
        if tiles:
            found[0] = found[0][self._needs_whole(image, found[0])]
        for tile in tiles:
            boxes, window = find(tile), np.array(tile.window)
            inner_edges = (window > 0) & (window < 1)
            cut = (np.abs(boxes.xyxy - (0, 0, 1, 1)) < EDGE) & inner_edges
            found.append(boxes[~cut.any(axis=1)].placed_in(window))
        return Boxes.join(found)

    def training_pool(self, pool: Pool) -> Pool:
        """The same pool, with parts in place of the images that are trained on."""
        if self.zoom == 1:
            return pool
        each = math.ceil(UNLABELLED_TILES / max(len(pool.unlabelled), 1))
        return replace(
            pool,
            labelled=[part for example in pool.labelled for part in self._examples(example)],
            fresh=[part for example in pool.fresh for part in self._examples(example)],
            unlabelled=[
                tile
                for image in pool.unlabelled
                for tile in sorted(self.parts(image)[1:] or [image], key=lambda t: t.digest)[:each]
            ],
        )

    def _examples(self, example: Example) -> list[Example]:
        whole, *tiles = self.parts(example.image)
        if not tiles:
            return [example]
        targets = example.targets
        examples = [Example(tile, targets.seen_through(np.array(tile.window))) for tile in tiles]
        if (large := self._needs_whole(whole, targets.boxes)).any():
            examples.append(Example(whole, targets.ignoring(~large)))
        return examples

    def _needs_whole(self, image: ImageFile, boxes: Boxes) -> np.ndarray:
        """Which boxes are so large that every tile may cut them."""
        sizes = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
        return (sizes > OVERLAP * self._tile_size(image)).any(axis=1)

    def _tile_size(self, image: ImageFile) -> Floats:
        """Width and height as shares of the image's. Tiles are square where they fit."""
        zoom = min(self.zoom, _sharpest_zoom(image))
        side = math.sqrt(math.prod(image.size)) / zoom
        return (side / np.array(image.size)).clip(max=1) if zoom > 1.5 else np.ones(2)

    def _windows(self, image: ImageFile) -> list[tuple[float, ...]]:
        width, height = size = self._tile_size(image)
        counts = np.ceil((1 / size - OVERLAP) / (1 - OVERLAP) - 1e-9).astype(int)
        lefts, tops = (np.linspace(0, 1 - s, count) for s, count in zip(size, counts, strict=True))
        windows = [(x, y, x + width, y + height) for y in tops for x in lefts]
        return [tuple(np.round(w, 6).tolist()) for w in windows] if len(windows) > 1 else []


def _sharpest_zoom(image: ImageFile) -> float:
    return math.sqrt(math.prod(image.size)) / TILE_PIXELS


def _tile(image: ImageFile, window: tuple[float, ...]) -> ImageFile:
    left, top, right, bottom = np.round(np.array(window) * (image.size * 2)).astype(int).tolist()
    digest = hashlib.sha256(f"{image.digest} {window}".encode()).hexdigest()
    return replace(image, digest=digest, size=(right - left, bottom - top), window=window)
