"""Draws the batches of a training step. Several processes each take a part of every batch."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ubt_core.data.pool import Pool, balanced_places
from ubt_core.errors import UserError
from ubt_core.modeling.protocol import Detector
from ubt_core.structures.targets import Targets
from ubt_core.training.recipe import Recipe
from ubt_core.utils import distributed

log = logging.getLogger(__name__)


class Sampler:
    def __init__(self, detector: Detector[Any], recipe: Recipe, seed: int) -> None:
        self._detector, self._recipe = detector, recipe
        self._rng = np.random.default_rng([seed, distributed.rank()])
        self._most_images = math.inf

    def labelled_batch(self, pool: Pool) -> list[tuple[Any, Targets]]:
        examples = self._draw(pool.labelled, self._own_part(self._recipe.labelled_batch))
        if pool.fresh and self._rng.random() < self._recipe.fresh_probability:
            examples[:1] = self._draw(pool.fresh, 1)
        return [self._detector.labelled_view(example, self._rng) for example in examples]

    def unlabelled_batch(self, pool: Pool) -> list[tuple[Any, Any]]:
        """Pairs of a weak and a strong view."""
        images = self._draw(pool.unlabelled, self._own_part(self._recipe.unlabelled_batch))
        return [self._detector.weak_and_strong_views(image, self._rng) for image in images]

    def mixup(self, view: Any, targets: Targets, pool: Pool) -> tuple[Any, Targets]:
        """Now and then, blend a labelled view into this one."""
        if self._rng.random() >= self._recipe.blend_probability:
            return view, targets
        [example] = self._draw(pool.labelled, 1)
        other, known = self._detector.labelled_view(example, self._rng)
        return self._detector.blend(view, other), targets.merged(known)

    def plain_unlabelled(self, pool: Pool, count: int) -> Iterator[Any]:
        return map(self._detector.plain_view, self._draw(pool.unlabelled, count))

    def plain_batch(
        self, pool: Pool, classes: set[int], most: int = 8
    ) -> list[tuple[Any, Targets]]:
        """Labelled images that show these classes, without augmentation."""
        showing = [e for e in pool.labelled if classes.intersection(e.targets.boxes.classes)]
        chosen = (showing[place] for place in balanced_places(showing, most))
        return [(self._detector.plain_view(e.image), e.targets) for e in chosen]

    def within_memory[T](self, step: Callable[[], T]) -> T:
        """Run a step, halving the batches for good until it fits the GPU."""
        while True:
            try:
                return step()
            except torch.OutOfMemoryError as error:
                recipe = self._recipe
                images = self._own_part(max(recipe.labelled_batch, recipe.unlabelled_batch))
                if images == 1:
                    raise UserError(
                        "The GPU is out of memory even with one image a batch. Free some, choose "
                        "a smaller model, or give --device cpu."
                    ) from error
                self._most_images = images // 2
                log.warning("The GPU ran out of memory. Batches now hold at most %d.", images // 2)

    def _own_part(self, batch: int) -> int:
        return int(min(math.ceil(batch / distributed.process_count()), self._most_images))

    def _draw[T](self, items: Sequence[T], count: int) -> list[T]:
        chosen = self._rng.choice(len(items), min(count, len(items)), replace=False)
        return [items[index] for index in chosen]
