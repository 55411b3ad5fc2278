import pytest
from PIL import Image

from ubt_core.engine.simulation import SimulatedClock, Simulation, simulated_loop
from ubt_core.errors import UserError
from ubt_core.selection.orders import Order
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Recipe


@pytest.fixture(scope="module")
def job(detector, pool):
    clock = SimulatedClock(None)
    loop = simulated_loop(Learner(detector, Recipe()), clock, Order.COMBINED)
    *_, job = Simulation(loop, clock, pool.classes, pool.labelled).run(seconds_per_image=0.75)
    return job


def test_every_image_is_served_once_and_the_first_are_drawn_by_hand(job, pool):
    assert sorted(v.example.image.name for v in job.visits) == [e.image.name for e in pool.labelled]
    assert [visit.prediction is None for visit in job.visits] == [True] * 5 + [False]
    first, last = job.curve()
    assert (first.images, first.saved_so_far, first.ap_lately) == (5, 0, None)
    assert last.boxes == pool.box_counts.sum() and last.ap_lately is not None


def test_a_mostly_wrong_teachers_boxes_are_recorded_but_not_shown(saved, cache, pool):
    learner, image = Learner.continuing(saved, Recipe(), cache), pool.labelled[0].image
    loop = simulated_loop(learner, SimulatedClock(None))
    before = loop.offer(0, image).prediction
    learner.history.calibration.top_boxes = [(1, 10)] * 5
    after = loop.offer(0, image).prediction
    assert before.shown and not after.shown
    assert len(after.hidden) == len(before.shown) + len(before.hidden)
    loop.held_model = learner.model
    assert loop.offer(0, image).shown


def test_the_curves_are_drawn(job, tmp_path):
    job.draw(tmp_path / "curves.png")
    assert Image.open(tmp_path / "curves.png").format == "PNG"
    with pytest.raises(UserError, match=r"End its name in \.png"):
        job.draw(tmp_path / "curves.doc")
