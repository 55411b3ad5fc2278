"""The loop that the worker starts with, as the workspace left it."""

from dataclasses import replace
from itertools import islice

from backend.monitoring.reporting import Reporter
from backend.store.database import Store
from backend.store.facts import Setup
from backend.store.learning import Ablation, Served
from backend.studio.client import Studio
from backend.studio.downloads import with_image
from backend.worker.launching import Launcher
from backend.workspace import Workspace
from backend.workspace.versions import Versions
from ubt_core.engine.loop import Loop
from ubt_core.engine.schedule import Schedule
from ubt_core.engine.settings import SLOW, LoopSettings, settings_for
from ubt_core.errors import UserError
from ubt_core.modeling.fast.detector import PROJECTION_IMAGES
from ubt_core.modeling.model_card import Card, read_card
from ubt_core.modeling.registry import detector_named
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import recipe_named
from ubt_core.utils.device import best_device
from ubt_core.utils.hub import TRANSFORMER


def open_loop(
    workspace: Workspace, store: Store, studio: Studio, reporter: Reporter
) -> tuple[Loop, int | None] | None:
    """The loop, and the version that it goes on from. None while there is no image."""
    if not (opened := _open_learner(workspace, store, studio, reporter)):
        return None
    (learner, version), setup = opened, store.get(Setup)
    settings = SLOW if setup.launcher else settings_for(learner.detector)
    schedule = resumed_schedule(store, settings, version)
    loop = Loop(learner, schedule, order=setup.order, generation=store.get(Served).generation)
    if setup.launcher:
        loop.run_round = Launcher(learner, setup.launcher, workspace).round
    return loop, version


def resumed_schedule(store: Store, settings: LoopSettings, version: int | None) -> Schedule:
    last, ablated_at = store.last_round(), store.get(Ablation).labels_seen
    if last and not last.labels_seen:  # a model from elsewhere would forget much on one image
        settings = replace(settings, least_labels=SLOW.least_labels)
    if not (version and last and last.labels_seen and (last.refusal or last.number == version)):
        return Schedule(settings, ablated_at=ablated_at)
    seconds = last.seconds_on_these_labels
    return Schedule(settings, last.labels_fingerprint, seconds=seconds, ablated_at=ablated_at)


def _open_learner(
    workspace: Workspace, store: Store, studio: Studio, reporter: Reporter
) -> tuple[Learner, int | None] | None:
    """The newest version of the chosen detector, or a new learner."""
    best_device()  # a missing GPU is then not taken for damage to a model
    setup = store.get(Setup)
    recipe, kind = recipe_named(setup.recipe), detector_named(setup.detector)

    versions = Versions(workspace, store)
    for version in versions.newest_first():
        try:
            if not _is_chosen(read_card(versions.path(version)), setup):
                continue
            learner = Learner.continuing(versions.path(version), recipe, workspace.features)
        except UserError:
            reporter.problem("models", f"Model {version} is damaged, and was passed over.")
        else:
            return learner, version

    tasks = store.tasks.sample_open(PROJECTION_IMAGES)
    tasks += islice(store.tasks.in_state("labelled"), PROJECTION_IMAGES - len(tasks))
    fetched = (with_image(task, workspace, store, studio) for task in tasks)
    if not (images := [task.image for task in fetched if task.image]):
        reporter.activity("Waiting for images")
        return None
    reporter.activity("Preparing the detector")
    detector = kind.for_images(images, workspace.features, **setup.detector_options)
    return Learner(detector, recipe), None


def _is_chosen(card: Card, setup: Setup) -> bool:
    options, saved = setup.detector_options.items(), {"backbone": TRANSFORMER} | card.settings
    return card.detector == setup.detector and all(saved.get(k) == v for k, v in options)
