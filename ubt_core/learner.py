"""Rounds of learning: embed, train, choose a threshold, judge. Every command trains through it."""

from __future__ import annotations

import copy
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from ubt_core import distributed
from ubt_core.data.held_out import ENOUGH_HELD_OUT
from ubt_core.data.images import ImageFile
from ubt_core.data.pool import Example, Pool
from ubt_core.data.tiling import UNTILED
from ubt_core.detectors.protocol import Detector
from ubt_core.detectors.suppression import one_class_each
from ubt_core.device import best_device
from ubt_core.evaluation.edits import Review
from ubt_core.evaluation.estimates import Outlook
from ubt_core.evaluation.outlook import outlook
from ubt_core.model import Model
from ubt_core.model_card import TRAINING_FILE
from ubt_core.progress import batches
from ubt_core.training.judging import clearly_worse
from ubt_core.training.recipe import DETECTOR_DEFAULTS, Length, Recipe
from ubt_core.training.threshold import threshold_by_count, threshold_by_review
from ubt_core.training.trainer import DivergedError, Trainer

SAMPLE_IMAGES = 32
LEAST_SAMPLE_IMAGES = 6
JUDGED_IMAGES = 24
MEASURED_IMAGES = 60
AUGMENTED_IMAGES = 400
"""Only so many labelled images get further views: beyond that, the images vary enough."""
AUGMENTED_TILES = 20


@dataclass(frozen=True)
class Verdict:
    """How a round ended. `refusal` says why its model was turned down, if it was."""

    refusal: str | None = None
    outlook: Outlook | None = None
    pseudo_rates: Sequence[float] = ()


@dataclass
class History:
    """What one round passes to the next, beside the networks."""

    seed: int
    refusals_in_a_row: int = 0
    seen: set[int] = field(default_factory=set)


class Learner:
    """Holds a trainer, and `model`: the last teacher that was good enough to serve."""

    def __init__(self, detector: Detector[Any], recipe: Recipe, seed: int = 0) -> None:
        self.detector = detector
        defaults = DETECTOR_DEFAULTS.get((detector.name, best_device().type), {})
        self.recipe = recipe.with_defaults(defaults)
        self.model: Model | None = None
        self.tiling = UNTILED
        self.history = History(seed)
        self._trainer: Trainer | None = None
        self._promoted_state: dict[str, Any] | None = None

    @classmethod
    def continuing(cls, folder: Path, recipe: Recipe, cache: Path) -> Learner:
        """Go on from a saved model, with its student and optimiser if they can be read."""
        model = Model.load(folder, cache)
        learner = cls(model.detector, recipe)
        learner.adopt(model, folder)
        return learner

    def adopt(self, model: Model, folder: Path) -> None:
        """Make a model, which was saved in `folder`, the one to go on from."""
        self.model, self._trainer, self._promoted_state = model, None, None
        self.tiling = model.tiling
        with suppress(OSError, RuntimeError, EOFError, UnpicklingError):  # the teacher is enough
            self._promoted_state = torch.load(folder / TRAINING_FILE, "cpu", weights_only=True)

    def save(self, folder: Path) -> None:
        """Write the model, and what is needed to go on training it, to a new folder."""
        assert self.model
        self.model.save(folder)
        torch.save(self._promoted_state, folder / TRAINING_FILE)

    @property
    def scores_quickly(self) -> bool:
        """Whether an embedded image is scored in a small part of a second."""
        is_light = self.detector.name == "fast" or best_device().type == "cuda"
        return is_light and self.tiling == UNTILED

    def student(self) -> Model | None:
        """The student as it stood when `model` was promoted."""
        if not self.model or not self._promoted_state:
            return None
        network = copy.deepcopy(self.model.network)
        network.load_state_dict(self._promoted_state["student"])
        return replace(self.model, network=network)

    def suit(self, labelled: Sequence[Example]) -> bool:
        """Let the working resolution follow the labelled boxes. Returns whether it changed."""
        before, self.tiling = self.tiling, self.tiling.suited_to(labelled, self.recipe.most_zoom)
        return self.tiling != before

    def embed(self, image: ImageFile) -> None:
        """Do the slow part of scoring an image."""
        self.detector.prepare(*self.tiling.parts(image), labelled=False)

    def is_embedded(self, image: ImageFile) -> bool:
        is_prepared = partial(self.detector.is_prepared, labelled=False)
        return is_prepared(image) and all(map(is_prepared, self.tiling.tiles(image)))

    def round(
        self, pool: Pool, length: Length, most_augmented: int | None = None
    ) -> Generator[tuple[str, float], None, Verdict]:
        """Train, yielding the stage and its share done after every short step.

        `most_augmented` bounds the batches of labels, newest first, that get further views.
        """
        self.suit(pool.labelled)
        parts = self.tiling.training_pool(pool)
        yield from self._prepare(parts, most_augmented)
        history = self.history
        fresh = [example for example in parts.labelled if example.fingerprint not in history.seen]
        history.seen = {example.fingerprint for example in parts.labelled}
        trainer = self._trainer = self._trainer or self._last_good_trainer(len(pool.classes))
        # Each refusal in a row halves the pseudo-labels' say, as they are the likely cause.
        weight = self.recipe.unlabelled_weight / 2**history.refusals_in_a_row
        trainer.recipe = self.recipe.model_copy(update={"unlabelled_weight": weight})
        try:
            for share in trainer.train(replace(parts, fresh=fresh), length):
                yield "Training", share
        except DivergedError:
            return self._refuse("training diverged")

        held_out = pool.held_out[-MEASURED_IMAGES:]
        teacher = copy.deepcopy(trainer.teacher)
        candidate = Model(self.detector, teacher, list(pool.classes), 0.0, self.tiling)
        detected = [candidate.detect(example.image) for example in held_out]
        review = Review.of(list(map(one_class_each, detected)), [e.targets for e in held_out])
        prior = _counted_threshold(candidate, pool, trainer.self_taught)
        candidate = replace(candidate, threshold=threshold_by_review(review, prior))
        yield "Judging", 0.5
        enough = len(held_out) >= ENOUGH_HELD_OUT
        evidence = held_out[-JUDGED_IMAGES:] if enough else pool.labelled[-JUDGED_IMAGES // 2 :]
        if self.model and _is_worse(candidate, self.model, evidence):
            return self._refuse(f"clearly worse on {'held-out' if enough else 'labelled'} images")
        self.model = candidate
        self._promoted_state = copy.deepcopy(trainer.state_dict())
        history.refusals_in_a_row = 0
        suggested = [candidate.suggestions(boxes) for boxes in detected]
        measured = outlook(detected, suggested, held_out, pool.classes) if enough else None
        parts_an_image = len(parts.labelled) / len(pool.labelled)
        return Verdict(None, measured, [rate * parts_an_image for rate in trainer.pseudo_rates()])

    def _prepare(self, pool: Pool, most_augmented: int | None) -> Iterator[tuple[str, float]]:
        detector = self.detector
        labelled = [example.image for example in reversed(pool.labelled)]
        held_out = [part for e in pool.held_out for part in self.tiling.parts(e.image)]

        def lacking(images: Sequence[ImageFile], labelled: bool) -> list[ImageFile]:
            own = distributed.shard(images)
            return [image for image in own if not detector.is_prepared(image, labelled=labelled)]

        plain = lacking([*labelled, *pool.unlabelled, *held_out], labelled=False)
        further = lacking(
            labelled[: AUGMENTED_IMAGES if self.tiling == UNTILED else AUGMENTED_TILES],
            labelled=True,
        )
        jobs = [(batch, False) for batch in batches(plain, detector.batch)]
        jobs += [(batch, True) for batch in batches(further, detector.batch)][:most_augmented]
        for done, (batch, is_labelled) in enumerate(jobs, start=1):
            detector.prepare(*batch, labelled=is_labelled)
            yield "Embedding", done / len(jobs)
        distributed.gathered(None)  # the other shards are then in the cache too

    def _refuse(self, reason: str) -> Verdict:
        self._trainer = None
        self.history.seen.clear()
        self.history.refusals_in_a_row += 1
        return Verdict(reason)

    def _last_good_trainer(self, class_count: int) -> Trainer:
        seed = self.history.seed = self.history.seed + 1
        if not self.model:
            return Trainer(self.detector, class_count, self.recipe, seed)
        start = self.model.network.state_dict()
        trainer = Trainer(self.detector, len(self.model.classes), self.recipe, seed, start)
        if self._promoted_state:
            trainer.load_state_dict(copy.deepcopy(self._promoted_state))
        return trainer


def _counted_threshold(model: Model, pool: Pool, self_taught: float) -> float:
    count = max(SAMPLE_IMAGES // model.tiling.cost, LEAST_SAMPLE_IMAGES)
    unseen = sorted(pool.unlabelled, key=lambda image: image.digest)[:count]
    sample = [one_class_each(model.detect(image)) for image in unseen]
    limits = model.detector.threshold_limits(self_taught)
    return threshold_by_count(sample, pool.box_rates.sum(), limits)


def _is_worse(candidate: Model, served: Model, examples: Sequence[Example]) -> bool:
    new, old = (
        [model.suggestions(model.detect(example.image)) for example in examples]
        for model in (candidate, served)
    )
    return clearly_worse(new, old, examples)
