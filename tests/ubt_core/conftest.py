import pytest

from ubt_core.api import readable_images
from ubt_core.data.coco import read_coco
from ubt_core.data.pool import Pool
from ubt_core.detectors.fast.detector import FastDetector


@pytest.fixture(scope="session")
def pool(fruit):
    classes, examples = read_coco(fruit / "truth.json", readable_images(fruit / "images"))
    return Pool(classes, examples[:6], [e.image for e in examples[6:12]], examples[12:18])


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture(scope="session")
def detector(pool, cache):
    """The real backbones, at a low resolution."""
    return FastDetector.for_images(pool.unlabelled, cache, patches=300)
