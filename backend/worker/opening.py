"""The learner that the worker starts with."""

from itertools import islice

from backend.store.database import Store
from backend.versions import Versions
from backend.worker.pools import Pools
from backend.worker.reporting import Reporter
from backend.workspace import Workspace
from ubt_core.detectors.fast.detector import PROJECTION_IMAGES, FastDetector
from ubt_core.errors import UserError
from ubt_core.learner import Learner
from ubt_core.training.recipe import Recipe


def open_learner(
    workspace: Workspace, store: Store, pools: Pools, reporter: Reporter
) -> tuple[Learner, int | None] | None:
    """The newest saved version that opens, or a new learner. None while there is no image."""
    versions = Versions(workspace, store)
    for version in versions.newest_first():
        try:
            return Learner.continuing(versions.path(version), Recipe(), workspace.features), version
        except UserError:
            reporter.problem("models", f"Model {version} is damaged, and was passed over.")

    pools.refresh(at_once=True)
    tasks = [*islice(pools.open.values(), PROJECTION_IMAGES)]
    tasks += islice(store.tasks.in_state("labelled"), PROJECTION_IMAGES - len(tasks))
    if not (images := [task.image for task in map(pools.fetched, tasks) if task.image]):
        reporter.activity("Waiting for images")
        return None
    reporter.activity("Preparing the detector")
    return Learner(FastDetector.for_images(images, workspace.features), Recipe()), None
