import os

import hypothesis
import pytest
import torch

from ubt_core.api.inputs import readable_images
from ubt_core.data.formats.coco import read_coco
from ubt_core.data.pool import Pool
from ubt_core.data.synthetic import write_fruit_dataset
from ubt_core.modeling.fast.detector import FastDetector
from ubt_core.progress import finish
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Length, Recipe

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when a test first imports onnxruntime
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def features_stay_out_of_the_home_folder(cache, monkeypatch):
    for module in ("ubt_core.api.inputs", "ubt_core.data.folder"):
        monkeypatch.setattr(f"{module}.user_cache_path", lambda name: cache.parent)


@pytest.fixture(scope="session")
def fruit(tmp_path_factory):
    """A folder with `images/` and `truth.json`. Tests must not change it."""
    folder = tmp_path_factory.mktemp("fruit")
    write_fruit_dataset(folder, 30)
    return folder


@pytest.fixture(scope="session")
def pool(fruit):
    classes, examples = read_coco(fruit / "truth.json", readable_images(fruit / "images"))
    return Pool(classes, examples[:6], [e.image for e in examples[6:12]], examples[12:18])


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache") / "features"


@pytest.fixture(scope="session")
def detector(pool, cache):
    """The real backbones, at a low resolution."""
    return FastDetector.for_images(pool.unlabelled, cache, patches=300)


@pytest.fixture(scope="session")
def saved(detector, pool, tmp_path_factory):
    """A trained model's folder. Steps are counted, so a slow machine gives the same model."""
    learner = Learner(detector, Recipe(burn_in_steps=100, full_pool=1))
    assert finish(learner.round(pool, Length(steps=130))).refusal is None
    folder = tmp_path_factory.mktemp("models") / "first"
    learner.save(folder)
    return folder


@pytest.fixture(autouse=True)
def threads_are_given_back():
    """The worker gives way to other programs by taking fewer."""
    count = torch.get_num_threads()
    yield
    torch.set_num_threads(count)
