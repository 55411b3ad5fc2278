"""The worker's turns on a project in memory, with real features and very short rounds."""

import pytest

from backend.store.facts import Activity, Comparison, Controls
from backend.studio.folder import add_tasks, check_folder
from backend.studio.sync import sync
from backend.worker.loop import Worker
from backend.worker.pools import Pools
from backend.worker.reporting import Reporter
from tests.backend.fake_studio import FakeStudio
from tests.e2e.harness import file_name, true_boxes
from ubt_core.learner import Learner
from ubt_core.training.recipe import Length, Recipe
from ubt_core.training.trainer import Trainer


class Job:
    def __init__(self, workspace, store, fruit, learner):
        self.workspace, self.store, self.truth = workspace, store, true_boxes(fruit / "truth.json")
        self.studio = studio = FakeStudio(["apple", "lemon", "plum"])
        list(check_folder(workspace, store, fruit / "images"))
        list(add_tasks(workspace, store, studio))
        pools = Pools(workspace, store, studio)
        self.worker = Worker(workspace, store, studio, pools, Reporter(store), learner, None)

    def submit(self, *task_ids, **fields):
        for id_ in task_ids:
            self.studio.annotate(id_, self.truth[file_name(self.studio.tasks[id_])], **fields)
        sync(self.workspace, self.studio)

    def work_until(self, stage):
        for _ in range(200):
            self.worker.take_a_turn()
            if self.store.get(Activity).stage == stage:
                return
        pytest.fail(f"the worker never came to {stage}")


@pytest.fixture
def job(workspace, store, fruit, saved, cache, monkeypatch):
    for name, value in {
        "rounds.FIRST_ROUND": Length(0.01, 2),
        "rounds.LATER_ROUND": Length(0.01, 2),
        "rounds.COMPARISON": Length(steps=2),
        "rounds.SETTLED_SECONDS": 0.015,
        "pools.REFRESH_SECONDS": 0,
        "loop.IDLE_SECONDS": 0,
        "review.MOST_LISTED": 0,
    }.items():
        monkeypatch.setattr(f"backend.worker.{name}", value)
    return Job(workspace, store, fruit, Learner.continuing(saved, Recipe(burn_in_steps=0), cache))


@pytest.fixture
def trained_on(monkeypatch):
    names, step = set(), Trainer.step

    def spy(self, pool, rate_share):
        names.update(image.name for image in [*pool.unlabelled, *(e.image for e in pool.labelled)])
        return step(self, pool, rate_share)

    monkeypatch.setattr(Trainer, "step", spy)
    return names


def test_it_trains_publishes_and_goes_idle(job, trained_on):
    job.submit(1, 2, 3)
    job.submit(4, was_cancelled=True)
    job.work_until("Idle")
    assert (job.store.last_round().number, job.store.last_round().labels_seen) == (2, 3)
    assert job.studio.predictions.keys() == set(range(5, 31))
    assert len({prediction["score"] for prediction in job.studio.predictions.values()}) == 26
    assert "fruit-0005.jpg" in trained_on and "fruit-0004.jpg" not in trained_on

    before = dict(job.studio.predictions)
    job.submit(5)
    job.worker.take_a_turn()
    head = [p["score"] for id_, p in job.studio.predictions.items() if p is not before[id_]]
    assert 10 <= len(head) < 15 and max(head) < min(p["score"] for p in before.values())


def test_held_out_images_are_measured_and_never_trained_on(job, trained_on):
    for id_ in range(1, 6):
        job.store.tasks.hold_out(id_)
    job.submit(*range(1, 9))
    job.work_until("Idle")
    assert trained_on.isdisjoint(f"fruit-000{number}.jpg" for number in range(1, 6))
    assert len(job.store.last_round().outlook.by_image) == 5
    assert job.store.get(Comparison).labels_seen == 8


def test_a_pause_holds_training_back_until_it_is_asked_for(job):
    job.store.put(Controls(paused=True))
    job.submit(1, 2, 3)
    job.work_until("Paused")
    assert job.store.last_round() is None
    job.workspace.mailbox.post("train")
    job.work_until("Paused")
    assert job.store.last_round().number == 1
