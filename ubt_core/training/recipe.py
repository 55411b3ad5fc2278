"""The settings of Unbiased Teacher."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field

from ubt_core.errors import UserError
from ubt_core.files import read_json


class Length(NamedTuple):
    """A round goes on until it has had both so many seconds and so many steps."""

    seconds: float = 0
    steps: int = 0

    def share_done(self, seconds: float, steps: int) -> float:
        pairs = ((seconds, self.seconds), (steps, self.steps))
        return min([1.0, *(done / wanted for done, wanted in pairs if wanted)])


class Recipe(BaseModel, frozen=True, extra="forbid"):
    burn_in_steps: int = Field(default=300, ge=0)
    """Steps on labelled images alone, before the teacher starts to teach."""
    ema: float = Field(default=0.99, ge=0, le=1)
    """The share of itself that the teacher keeps at each step."""
    unlabelled_weight: float = Field(default=1.0, ge=0)
    """λ. At 0, training is supervised."""
    focal_gamma: float = Field(default=1.5, ge=0)
    """At 0, the ROI classifier's loss is cross-entropy."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """The score that a pseudo-label must pass. With None, it follows each class's rate."""
    pseudo_rate: float = Field(default=0.8, gt=0)
    """Without a fixed threshold: pseudo-boxes per image, as a share of the labelled rate."""
    doubt_rate: float = Field(default=1.5, gt=0)
    """Boxes between the two rates are ignored, instead of taught as background."""
    blend_probability: float = Field(default=0.5, ge=0, le=1)
    """How often the student's view of an unlabelled image is blended with a labelled one."""
    labelled_batch: int = Field(default=2, ge=1)
    unlabelled_batch: int = Field(default=2, ge=1)

    def supervised(self) -> "Recipe":
        return self.model_copy(update={"unlabelled_weight": 0.0})


RECIPES = {
    "default": Recipe(),
    "paper": Recipe(threshold=0.7, unlabelled_weight=4.0, blend_probability=0.0),
}


def recipe_named(name: str) -> Recipe:
    """One of `RECIPES`, or a JSON file of the settings that differ from the default."""
    if name in RECIPES:
        return RECIPES[name]
    if not Path(name).is_file():
        raise UserError(f"There is no recipe {name!r}. Give {', '.join(RECIPES)} or a JSON file.")
    return read_json(Path(name), Recipe, "a recipe")
