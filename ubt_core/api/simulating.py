"""What `ubt simulate` does."""

from pathlib import Path

from ubt_core.api.inputs import as_recipe, feature_cache, read_job
from ubt_core.detectors.registry import detector_named
from ubt_core.learner import Learner
from ubt_core.orders import Order
from ubt_core.progress import Progress, silent, stage, tracked
from ubt_core.simulation import Job, replay
from ubt_core.training.recipe import Recipe


def simulate(
    images: Path | str,
    annotations: Path | str,
    *,
    seconds_per_image: float = 2.0,
    order: Order = Order.COMBINED,
    most: int | None = None,
    recipe: Recipe | str = "default",
    detector: str = "fast",
    seed: int = 0,
    progress: Progress = silent,
) -> Job:
    """Replay the labelling of the annotated images, or of the first `most` that are served."""
    recipe, kind = as_recipe(recipe), detector_named(detector)
    _, classes, examples = read_job(Path(images), Path(annotations), progress)
    files = [example.image for example in examples]
    with stage("Preparing the detector", progress):
        learner = Learner(kind.for_images(files, feature_cache()), recipe, seed)
    for file in tracked(files, "Embedding", progress):
        learner.detector.prepare(file, labelled=False)
    most = min(most or len(files), len(files))
    for job in replay(
        learner, classes, examples, seconds_per_image=seconds_per_image, order=order, seed=seed
    ):
        del job.visits[most:]
        progress("Labelling", len(job.visits) / most)
        if len(job.visits) == most:
            break
    return job
