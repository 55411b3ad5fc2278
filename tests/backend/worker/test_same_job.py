"""The worker and `simulate` drive one loop, so they serve one job alike."""

import numpy as np

from backend.labels.reading import read_labels
from backend.store.schema import Schema
from backend.studio.regions import read_regions
from tests.backend.worker.job import Job
from ubt_core.data.formats.coco import read_coco
from ubt_core.engine.events import Publish
from ubt_core.engine.simulation import SimulatedClock, Simulation, simulated_loop
from ubt_core.modeling.fast.detector import FastDetector
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Recipe

SECONDS = 0.25


def new_loop(detector, folder):
    """With a cache of its own, so that it must embed each image that it serves."""
    folder.mkdir()
    detector = FastDetector.load(folder, detector.save(folder), folder / "features")
    clock = SimulatedClock(None)
    return simulated_loop(
        Learner(detector, Recipe(burn_in_steps=60, full_pool=1, burn_in_images=None), seed=3), clock
    ), clock


def served_by_the_worker(job, clock):
    """Each task in turn, with the regions that Label Studio held for it when it was opened."""
    served = []
    job.work_until(Publish)
    submit_at = clock()
    while queue := job.queue():
        served.append(next(iter(queue.items())))
        submit_at += SECONDS
        while clock() < submit_at:
            clock.account_for(job.worker.take_a_turn(), submit_at)
        job.submit(served[-1][0])
    return served


def test_both_serve_the_same_images_with_the_same_boxes(
    workspace, store, fruit, detector, tmp_path
):
    loop, clock = new_loop(detector, tmp_path / "worker")
    job = Job(workspace, store, fruit, None, loop=loop)
    tasks = store.tasks.sample_open(30)
    served = served_by_the_worker(job, clock)

    labelled = {label.task.id: label.example for label in read_labels(store)}
    classes, _ = read_coco(fruit / "truth.json", [task.image for task in tasks])
    examples = [labelled[task.id] for task in tasks]
    simulation = Simulation(*new_loop(detector, tmp_path / "simulate"), classes, examples)
    *_, simulated = simulation.run(SECONDS)

    assert [v.example.image for v in simulated.visits] == [labelled[id_].image for id_, _ in served]
    for visit, (_, prediction) in zip(simulated.visits, served, strict=True):
        shown = read_regions(prediction, store.get(Schema), visit.example.image.size).boxes
        assert shown.classes.tolist() == visit.shown.classes.tolist()
        np.testing.assert_allclose(shown.xyxy, visit.shown.xyxy, atol=1e-4)
    assert any(visit.shown for visit in simulated.visits)
    assert any(visit.held_out for visit in simulated.visits)
