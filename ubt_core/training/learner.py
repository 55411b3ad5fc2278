"""A round of learning: calibrate, embed, train, validate. Every command trains through it."""

from __future__ import annotations

import copy
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from ubt_core.data.pool import Pool
from ubt_core.data.tiling import UNTILED
from ubt_core.evaluation.edits import Review
from ubt_core.modeling.model import Model
from ubt_core.modeling.model_card import TRAINING_FILE
from ubt_core.modeling.protocol import Detector
from ubt_core.modeling.suppression import classes_that_nest
from ubt_core.progress import batches
from ubt_core.structures.boxes import Boxes, Floats
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example
from ubt_core.training.calibration import LEAST_SCORE, Calibration
from ubt_core.training.optimizer import DivergedError
from ubt_core.training.recipe import DETECTOR_DEFAULTS, Length, Recipe
from ubt_core.training.trainer import Clock, Trainer
from ubt_core.training.validation import Validation
from ubt_core.utils import distributed
from ubt_core.utils.device import best_device

Stage = tuple[str, float]
"""A stage's name, and the share of it that is done."""
SAVED_CALIBRATION = ("prior", "images", "top_boxes")
EMBEDDING, TRAINING = "Reading new images", "Training"


@dataclass(frozen=True)
class Verdict:
    """How a round ended. `refusal` says why its model was turned down, if it was."""

    refusal: str | None = None
    is_burning_in: bool = False


@dataclass
class History:
    """What one round passes to the next, beside the networks.

    Attributes:
        seen: The fingerprints of the last round's labels.
        calibrated: The keys of the images that the calibration has had.
    """

    seed: int
    calibration: Calibration = field(default_factory=Calibration)
    refusals_in_a_row: int = 0
    seen: set[int] = field(default_factory=set)
    calibrated: set[str] = field(default_factory=set)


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
        self._detections: dict[ImageFile, Boxes] = {}

    @classmethod
    def continuing(cls, folder: Path, recipe: Recipe, features: Path) -> Learner:
        """Go on from a saved model, with its student and optimiser if they can be read."""
        model = Model.load(folder, features)
        learner = cls(model.detector, recipe)
        learner.adopt(model, folder)
        return learner

    def adopt(self, model: Model, folder: Path) -> None:
        """Make a model, which was saved in `folder`, the one to go on from."""
        self.model, self._trainer, self._promoted_state = model, None, None
        self.tiling, self._detections = model.tiling, {}
        with suppress(OSError, RuntimeError, EOFError, UnpicklingError):  # the teacher is enough
            self._promoted_state = torch.load(folder / TRAINING_FILE, "cpu", weights_only=True)
        saved = (self._promoted_state or {}).get("calibration", {"prior": model.threshold})
        self.history.calibration = Calibration(**saved)

    def save(self, folder: Path) -> None:
        """Write the model, and what is needed to go on training it, to a new folder."""
        assert self.model
        self.model.save(folder)
        torch.save(self._promoted_state, folder / TRAINING_FILE)

    def suit(self, labelled: Sequence[Example]) -> bool:
        """Let the working resolution follow the labelled boxes. Returns whether it changed."""
        before, self.tiling = self.tiling, self.tiling.suited_to(labelled, self.recipe.most_zoom)
        return self.tiling != before

    def embed(self, *images: ImageFile) -> None:
        """Do the slow part of scoring some images."""
        parts = (part for image in images for part in self.tiling.parts(image))
        self.detector.prepare(*parts, labelled=False)

    def is_embedded(self, image: ImageFile) -> bool:
        parts = self.tiling.parts(image)
        return all(self.detector.is_prepared(part, labelled=False) for part in parts)

    def embedding(self, image: ImageFile) -> Floats:
        return self.detector.embedding(self.tiling.parts(image)[0])

    def round(
        self,
        pool: Pool,
        length: Length,
        most_augmented: int | None = None,
        clock: Clock = time.perf_counter,
    ) -> Generator[Stage, None, Verdict]:
        """Train, yielding after every short step. A round that is closed keeps what it learned.

        `most_augmented` bounds the batches of labels that get further views in this round.
        """
        history, parts = self.history, self.tiling.training_pool(pool)
        yield from self._prepare(parts, most_augmented)
        yield from self._calibrate(pool.labelled)
        fresh = [example for example in parts.labelled if example.fingerprint not in history.seen]
        history.seen = {example.fingerprint for example in parts.labelled}
        trainer = self._trainer = self._trainer or self._last_good_trainer(len(pool.classes))
        trainer.recipe = trainer.recipe.model_copy(update=self._trust_in_teacher())
        try:
            for share in trainer.train(replace(parts, fresh=fresh), length, clock):
                yield TRAINING, share
        except DivergedError:
            return self._refuse("training diverged")
        if objection := (yield from self._promote(self._candidate(trainer, pool), pool)):
            return self._refuse(objection)
        calibration = {key: getattr(history.calibration, key) for key in SAVED_CALIBRATION}
        self._promoted_state = copy.deepcopy(trainer.state_dict() | {"calibration": calibration})
        history.refusals_in_a_row = 0
        return Verdict(None, trainer.is_burning_in(parts))

    def _trust_in_teacher(self) -> dict[str, float]:
        """A less precise teacher gives fewer pseudo-labels. Each refusal in a row halves λ."""
        recipe, history = self.recipe, self.history
        return {
            "pseudo_rate": min(recipe.pseudo_rate, history.calibration.r_precision()),
            "unlabelled_weight": recipe.unlabelled_weight / 2**history.refusals_in_a_row,
        }

    def _prepare(self, pool: Pool, most_augmented: int | None) -> Iterator[Stage]:
        detector = self.detector
        labelled = [example.image for example in pool.labelled]

        def lacking(images: Sequence[ImageFile], labelled: bool) -> list[Sequence[ImageFile]]:
            own = distributed.shard(list(dict.fromkeys(images)))
            missing = [image for image in own if not detector.is_prepared(image, labelled=labelled)]
            return batches(missing, detector.batch)

        plain = lacking([*labelled, *pool.unlabelled], labelled=False)
        further = lacking(labelled[: self.recipe.augmented_images], labelled=True)
        jobs = [(batch, False) for batch in plain]
        jobs += [(batch, True) for batch in further[:most_augmented]]
        for done, (batch, is_labelled) in enumerate(jobs, start=1):
            detector.prepare(*batch, labelled=is_labelled)
            yield EMBEDDING, done / len(jobs)
        distributed.gathered(None)  # the other shards are then in the cache too

    def _calibrate(self, labelled: Sequence[Example]) -> Iterator[Stage]:
        """Predict the labels that the model has not been trained on, before it is."""
        model, calibration = self.model, self.history.calibration
        if not model or not model.trained_on:  # without that record, any may have been
            return
        known = model.trained_on | self.history.calibrated
        unseen = [example for example in labelled if example.image.key not in known]
        unseen, model = unseen[-calibration.capacity :], replace(model, threshold=LEAST_SCORE)
        for done, example in enumerate(unseen, start=1):
            suggested = model.suggestions(model.detect(example.image))
            calibration.add(Review.of([suggested], [example.targets]))
            self.history.calibrated.add(example.image.key)
            yield "Choosing the score threshold", done / len(unseen)

    def _candidate(self, trainer: Trainer, pool: Pool) -> Model:
        served = self.model
        keys = frozenset(example.image.key for example in pool.labelled)
        return Model(
            self.detector,
            copy.deepcopy(trainer.teacher),
            list(pool.classes),
            self.history.calibration.threshold(),
            self.tiling,
            nested_classes=classes_that_nest(example.targets.boxes for example in pool.labelled),
            trained_on=(keys | served.trained_on) if served else keys,
        )

    def _promote(self, candidate: Model, pool: Pool) -> Generator[Stage, None, str | None]:
        """Serve the candidate, or return why not."""
        new: dict[ImageFile, Boxes] = {}
        if served := self.model:
            validation, old = Validation(pool), self._detections
            for done, example in enumerate(validation.examples, start=1):
                image = example.image
                new[image] = candidate.detect(image)
                if image not in old:
                    old[image] = served.detect(image)
                yield "Checking the new model", done / len(validation.examples)
            if objection := validation.objection(candidate, new, old):
                return objection
        self.model, self._detections = candidate, new
        return None

    def _refuse(self, reason: str) -> Verdict:
        self._trainer = None
        self.history.seen.clear()
        self.history.refusals_in_a_row += 1
        return Verdict(reason)

    def _last_good_trainer(self, class_count: int) -> Trainer:
        seed = self.history.seed = self.history.seed + 1
        if not self.model:
            return Trainer(self.detector, class_count, self.recipe, seed)
        network = self.model.network
        if self.model.outputs:  # training needs one output a class, and each class's own is first
            network = copy.deepcopy(network)
            network.keep_classes(range(len(self.model.classes)))
        start = network.state_dict()
        trainer = Trainer(self.detector, len(self.model.classes), self.recipe, seed, start)
        if self._promoted_state:
            trainer.load_state_dict(copy.deepcopy(self._promoted_state))
        return trainer
