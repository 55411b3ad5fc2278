"""Train on label files and predict on a folder: what `ubt fit` and `ubt predict` do."""

import logging
import random
from pathlib import Path
from typing import Any

from ubt_core.api.inputs import as_recipe, feature_cache, read_job, readable_images
from ubt_core.data.formats.coco import coco_document
from ubt_core.data.pool import Pool
from ubt_core.detectors.fast.detector import FastDetector
from ubt_core.detectors.registry import detector_named
from ubt_core.errors import ImageError, UserError
from ubt_core.learner import SAMPLE_IMAGES, Learner
from ubt_core.model import Model
from ubt_core.progress import Progress, finish, silent, stage, tracked
from ubt_core.training.recipe import Length, Recipe

log = logging.getLogger(__name__)


def fit(
    images: Path | str,
    annotations: Path | str,
    *,
    seconds: float = 90,
    recipe: Recipe | str = "default",
    supervised: bool = False,
    detector: str = "fast",
    max_unlabelled: int = 400,
    seed: int = 0,
    progress: Progress = silent,
) -> Model:
    """Train a teacher on a folder of images, some of which are labelled.

    Args:
        images: The folder. Images that the annotations do not list are the unlabelled pool.
        annotations: A COCO file, or a folder of YOLO or Pascal VOC labels.
        seconds: How long to train, embedding aside.
        recipe: "default", "paper" or your own settings.
        supervised: Take no loss from the unlabelled images.
        max_unlabelled: A larger pool is sampled down to this.
        progress: Called with a stage's name and the share of it done.
    """
    if not seconds > 0:
        raise UserError(f"The training time must be above 0 seconds, not {seconds}.")
    recipe, kind = as_recipe(recipe), detector_named(detector)
    files, classes, labelled = read_job(Path(images), Path(annotations), progress)
    known = {example.image.digest for example in labelled}
    unlabelled = list({file.digest: file for file in files if file.digest not in known}.values())
    random.Random(seed).shuffle(unlabelled)
    if supervised:  # a few unlabelled images still serve to choose the threshold
        recipe, max_unlabelled = recipe.supervised(), min(max_unlabelled, SAMPLE_IMAGES)

    with stage("Preparing the detector", progress):
        learner = Learner(kind.for_images(files, feature_cache()), recipe, seed)
    pool = Pool(classes, labelled, unlabelled[:max_unlabelled])
    verdict = finish(learner.round(pool, Length(seconds)), progress)
    if not learner.model:
        raise UserError(f"No model: {verdict.refusal}. Lower the recipe's unlabelled_weight.")
    return learner.model


def load(folder: Path | str) -> Model:
    """Open a model that `Model.save` or `ubt fit` wrote."""
    return Model.load(folder, feature_cache())


def predict(
    model: Model, images: Path | str, *, keep_all: bool = False, progress: Progress = silent
) -> dict[str, Any]:
    """A COCO document of the boxes that annotators would see. `keep_all` keeps low scores too."""
    found = []
    for image in tracked(readable_images(Path(images), progress), "Predicting", progress):
        try:
            detected = model.detect(image)
        except ImageError as error:
            log.warning("Left out %s", error)
            continue
        found.append((image, detected if keep_all else model.suggestions(detected)))
    return coco_document(model.classes, dict(enumerate(found, start=1)), scores=True)


def export_onnx(model: Model, path: Path | str) -> None:
    """Write one ONNX file that goes from pixels to boxes."""
    from ubt_core.detectors.fast.onnx_export import write_onnx

    assert isinstance(model.detector, FastDetector)
    write_onnx(model, model.detector, Path(path))
