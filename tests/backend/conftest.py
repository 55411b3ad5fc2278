import pytest

from backend.workspace import Workspace
from tests.backend.fake_studio import FakeStudio


@pytest.fixture
def workspace(tmp_path):
    return Workspace.create(tmp_path / "workspace")


@pytest.fixture
def store(workspace):
    with workspace.store() as store:
        yield store


@pytest.fixture
def studio():
    return FakeStudio(["zebra", "cat"])
