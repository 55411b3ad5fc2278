"""What unlabelled images add on this data, by experiment."""

from collections.abc import Generator
from contextlib import suppress

from ubt_core.data.pool import Pool
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.learner import Learner
from ubt_core.model import Model
from ubt_core.training.recipe import Length
from ubt_core.training.trainer import DivergedError, Trainer


def with_and_without_unlabelled(
    learner: Learner, pool: Pool, length: Length
) -> Generator[tuple[str, float], None, list[float]]:
    """Train two new models as the learner would, and return each one's held-out AP."""
    detector, tiling, scores = learner.detector, learner.tiling, []
    for arm, recipe in enumerate((learner.recipe, learner.recipe.supervised())):
        trainer = Trainer(detector, len(pool.classes), recipe)
        with suppress(DivergedError):  # it is then scored as it stood
            for share in trainer.train(tiling.training_pool(pool), length):
                yield "Measuring what unlabelled images add", (arm + share) / 2
        model = Model(detector, trainer.teacher, list(pool.classes), 0.0, tiling)
        found = [model.detect(example.image) for example in pool.held_out]
        scores.append(average_precision(found, pool.held_out, pool.classes).ap)
    return scores
