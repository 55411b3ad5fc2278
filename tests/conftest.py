import hypothesis
import pytest

from ubt_core.data.synthetic import write_fruit_dataset

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def fruit(tmp_path_factory):
    """A folder with `images/` and `truth.json`. Tests must not change it."""
    folder = tmp_path_factory.mktemp("fruit")
    write_fruit_dataset(folder, 30)
    return folder
