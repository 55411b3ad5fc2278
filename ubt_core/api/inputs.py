"""Reading the images and labels that the API's functions take."""

import logging
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_cache_path

from ubt_core.data.folder import read_folder
from ubt_core.data.formats import import_labels, require_annotations
from ubt_core.errors import UserError
from ubt_core.progress import Progress, silent, stage
from ubt_core.structures.image_file import FRAME_RATE, ImageFile
from ubt_core.structures.targets import Example
from ubt_core.training.recipe import Recipe, recipe_named
from ubt_core.utils import distributed

log = logging.getLogger(__name__)


def feature_cache() -> Path:
    return user_cache_path("ubt") / "features"


def readable_images(
    folder: Path, progress: Progress = silent, frame_rate: float = FRAME_RATE
) -> Sequence[ImageFile]:
    """A folder's images, and `frame_rate` frames a second of its videos."""
    own = read_folder(folder, frame_rate, progress, distributed.shard)
    images = sorted(distributed.united(own), key=lambda image: image.name)
    if not images:
        raise UserError(f"None of the images in {folder} can be read.")
    return images


def as_recipe(recipe: Recipe | str) -> Recipe:
    return recipe_named(recipe) if isinstance(recipe, str) else recipe


def read_job(
    images: Path, annotations: Path, progress: Progress, frame_rate: float = FRAME_RATE
) -> tuple[Sequence[ImageFile], list[str], list[Example]]:
    require_annotations(annotations)
    files = readable_images(images, progress, frame_rate)
    with stage("Reading labels", progress):
        imported = import_labels(annotations, files)
    if distributed.is_leader():
        log.info("%s", imported.summary())
    classes, labelled = imported.classes, imported.examples
    if not any(len(example.targets.boxes) for example in labelled):
        raise UserError(f"{annotations} has no boxes on these images. Label a few first.")
    return files, classes, labelled
