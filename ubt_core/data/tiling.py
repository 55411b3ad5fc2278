"""The working resolution follows the size of the objects.

An image is seen whole, at one of three resolutions. A large one may be seen in tiles too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ubt_core.data.pool import Pool
from ubt_core.data.tiles import Scaled, Tile
from ubt_core.structures.boxes import Boxes, Floats, Mask
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example

SMALL_SIDE = 0.055
"""The smallest object side that the detector finds well, as a fraction of its input's side."""
TILE_PIXELS = 550
"""Tiles smaller than about this many pixels a side would show nothing new."""
LEAST_CHANGE = 1.6
"""The least factor by which the zoom changes, as a change needs new features.

Tiling also starts at this zoom.
"""
LEAST_KEPT_ZOOM = math.sqrt(LEAST_CHANGE)
"""A costlier zoom is given up below this, or one early image could decide it for a whole job."""
COARSE_ZOOM, FINE_ZOOM = 0.75, 1.5
"""For large objects, and for tiny ones in an image that is too small to tile."""
OVERLAP = 0.14
EDGE = 0.005
UNLABELLED_TILES = 400


@dataclass(frozen=True)
class Tiling:
    """`zoom` is how many times larger than usual the detector sees objects."""

    zoom: float = 1.0

    @property
    def is_tiled(self) -> bool:
        return self.zoom >= LEAST_CHANGE

    @property
    def scale(self) -> float:
        """The resolution at which the whole image is seen, as a multiple of the usual one."""
        return 1.0 if self.is_tiled else self.zoom

    @property
    def cost(self) -> int:
        """About how many parts an image has."""
        return round(1.6 * self.zoom**2) if self.is_tiled else 1

    def suited_to(self, examples: Sequence[Example], most_zoom: float) -> Tiling:
        """The tiling that suits the size of these examples' boxes."""
        sides = np.sqrt(Boxes.join([example.targets.boxes for example in examples]).areas)
        if not len(sides):
            return self
        sharpest = max(_sharpest_zoom(example.image) for example in examples)
        wanted = min(SMALL_SIDE / float(np.quantile(sides, 0.25)), most_zoom)
        wanted = min(wanted, max(sharpest, LEAST_CHANGE))
        is_near = max(wanted / self.zoom, self.zoom / wanted) < LEAST_CHANGE
        if is_near and self.zoom <= most_zoom and (self.zoom <= 1 or wanted > LEAST_KEPT_ZOOM):
            return self
        if wanted >= LEAST_CHANGE:
            return Tiling(round(wanted, 2) if sharpest >= LEAST_CHANGE else FINE_ZOOM)
        return Tiling(COARSE_ZOOM) if wanted * LEAST_CHANGE < COARSE_ZOOM else UNTILED

    def whole(self, image: ImageFile) -> ImageFile:
        return image if self.scale == 1 else Scaled(**vars(image), scale=self.scale)

    def parts(self, image: ImageFile) -> list[ImageFile]:
        return [self.whole(image), *self.tiles(image)]

    def tiles(self, image: ImageFile) -> list[Tile]:
        if not self.is_tiled:
            return []
        width, height = size = self._tile_size(image)
        counts = np.ceil((1 / size - OVERLAP) / (1 - OVERLAP) - 1e-9).astype(int)
        if counts.prod() == 1:
            return []
        lefts, tops = (np.linspace(0, 1 - s, count) for s, count in zip(size, counts, strict=True))
        windows = [np.array([x, y, x + width, y + height]) for y in tops for x in lefts]
        return [Tile.of(image, window) for window in windows]

    def gather(self, image: ImageFile, find: Callable[[ImageFile], Boxes]) -> Boxes:
        """What `find` sees in the parts, on the whole image. Duplicates are left to NMS."""
        whole = find(self.whole(image))
        if not (tiles := self.tiles(image)):
            return whole
        found = [whole[self._too_large_for_tiles(image, whole)]]
        for tile in tiles:
            boxes, inner_edges = find(tile), (tile.window > 0) & (tile.window < 1)
            cut = (np.abs(boxes.xyxy - (0, 0, 1, 1)) < EDGE) & inner_edges
            found.append(boxes[cut.sum(axis=1) == 0].placed_in(tile.window))
        return Boxes.join(found)

    def training_pool(self, pool: Pool) -> Pool:
        """The same pool, with parts in place of the images that are trained on."""
        each = math.ceil(UNLABELLED_TILES / max(len(pool.unlabelled), 1))
        unlabelled: list[ImageFile] = []
        for image in pool.unlabelled:
            tiles = sorted(self.tiles(image), key=lambda tile: tile.digest)
            unlabelled += tiles[:each] or [self.whole(image)]
        labelled = [part for example in pool.labelled for part in self._examples(example)]
        return replace(pool, labelled=labelled, unlabelled=unlabelled)

    def _examples(self, example: Example) -> list[Example]:
        image, targets = example.image, example.targets
        if not (tiles := self.tiles(image)):
            return [replace(example, image=self.whole(image))]
        examples = [Example(tile, targets.seen_through(tile.window)) for tile in tiles]
        large = self._too_large_for_tiles(image, targets.boxes)
        return [*examples, Example(image, targets.ignoring(~large))]

    def _too_large_for_tiles(self, image: ImageFile, boxes: Boxes) -> Mask:
        """Which boxes are larger than the overlap, so that no tile is sure to hold them whole."""
        sizes = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
        return np.asarray((sizes > OVERLAP * self._tile_size(image)).any(axis=1))

    def _tile_size(self, image: ImageFile) -> Floats:
        """Width and height as shares of the image's. Tiles are square where they fit."""
        zoom = min(self.zoom, _sharpest_zoom(image))
        if zoom < LEAST_CHANGE:
            return np.ones(2)
        return (math.sqrt(math.prod(image.size)) / zoom / np.array(image.size)).clip(max=1)


UNTILED = Tiling()


def _sharpest_zoom(image: ImageFile) -> float:
    return math.sqrt(math.prod(image.size)) / TILE_PIXELS
