"""What unlabelled images add on this data, by experiment."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

from ubt_core.data.pool import Pool
from ubt_core.detectors.protocol import Detector
from ubt_core.detectors.suppression import detect
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.training.recipe import Length, Recipe
from ubt_core.training.trainer import DivergedError, Trainer


def with_and_without_unlabelled(
    detector: Detector[Any], recipe: Recipe, pool: Pool, length: Length
) -> Generator[tuple[str, float], None, list[float]]:
    """Train two new models for the same length, and return each one's held-out AP."""
    scores = []
    for arm, settings in enumerate((recipe, recipe.supervised())):
        trainer = Trainer(detector, len(pool.classes), settings)
        with suppress(DivergedError):  # it is then scored as it stood
            for share in trainer.train(pool, length):
                yield "Measuring what unlabelled images add", (arm + share) / 2
        found = [detect(trainer.teacher, detector.plain_view(e.image)) for e in pool.held_out]
        scores.append(average_precision(found, pool.held_out, pool.classes).ap)
    return scores
