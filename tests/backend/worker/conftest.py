import pytest

from tests.backend.worker.job import Job
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Recipe
from ubt_core.training.trainer import Trainer


@pytest.fixture
def job(workspace, store, fruit, saved, cache):
    return Job(
        workspace,
        store,
        fruit,
        Learner.continuing(saved, Recipe(burn_in_steps=0, full_pool=1), cache),
    )


@pytest.fixture
def trained_on(monkeypatch):
    names, step = set(), Trainer.step

    def spy(self, pool, rate_share):
        names.update(image.name for image in [*pool.unlabelled, *(e.image for e in pool.labelled)])
        return step(self, pool, rate_share)

    monkeypatch.setattr(Trainer, "step", spy)
    return names
