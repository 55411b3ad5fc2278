from dataclasses import replace

import pytest

from backend.store.facts import Setup
from backend.workspace.choices import Choices
from ubt_core.errors import UserError
from ubt_core.selection.orders import Order


@pytest.fixture
def detectron2(monkeypatch):
    """Say whether it is installed."""
    return lambda found: monkeypatch.setattr(
        "ubt_core.modeling.registry.find_spec", lambda _: found
    )


def test_a_later_start_keeps_what_it_does_not_name(detectron2):
    detectron2(True)
    first = Choices("detectron2", {"config": "a.yaml"}, "paper", "torchrun --standalone", "")
    first = replace(first, order=Order.COMBINED)
    setup = first.applied_to(Setup())
    assert (setup.detector, setup.recipe, setup.pretrained) == ("detectron2", "paper", None)
    assert Choices().applied_to(setup) == setup
    back = Choices("fast", launcher="").applied_to(setup)
    assert back == Setup(recipe="paper", pretrained=None, order=Order.COMBINED)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (Choices("yolo"), "Choose from: fast, detectron2"),
        (Choices("detectron2"), "scripts/ubt-detectron2"),
        (Choices(detector_options={"weights": "a.pth"}), "--weights is for --detector detectron2"),
        (Choices(recipe="nowhere.json"), "There is no recipe"),
        (Choices(launcher="torchrnu -x"), "no program 'torchrnu'"),
        (Choices(launcher="torchrun '"), "Cannot read --launcher"),
    ],
)
def test_a_bad_choice_is_named(choices, message, detectron2):
    detectron2(False)
    with pytest.raises(UserError, match=message):
        choices.applied_to(Setup())
