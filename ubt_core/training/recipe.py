"""The settings of Unbiased Teacher."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from ubt_core.errors import UserError
from ubt_core.modeling.model_card import MOST_ZOOM
from ubt_core.utils.files import read_json


class Length(NamedTuple):
    """A round goes on until it has had both so many seconds and so many steps."""

    seconds: float = 0
    steps: int = 0

    def share_done(self, seconds: float, steps: int) -> float:
        pairs = ((seconds, self.seconds), (steps, self.steps))
        return min([1.0, *(done / wanted for done, wanted in pairs if wanted)])

    def times(self, factor: float) -> "Length":
        return Length(self.seconds * factor, math.ceil(self.steps * factor))


class Recipe(BaseModel, frozen=True, extra="forbid"):
    burn_in_steps: int = Field(default=200, ge=0)
    """Steps on labelled images alone, before the teacher starts to teach."""
    burn_in_images: int | None = Field(default=20, ge=1)
    """Burn-in is for so many labelled images, and each further one adds twice its share."""
    burn_in_share: float = Field(default=1.0, gt=0, le=1)
    """Burn-in takes at most this share of a round."""
    ema: float = Field(default=0.99, ge=0, le=1)
    """The share of itself that the teacher keeps at each step."""
    unlabelled_weight: float = Field(default=1.5, ge=0)
    """λ. At 0, training is supervised."""
    full_pool: int = Field(default=250, ge=1)
    """With fewer unlabelled images, only their share of the steps use them. Otherwise the networks
    memorise their early pseudo-labels, and new labels no longer correct them."""
    pseudo_box_weight: float = Field(default=0.5, ge=0)
    """The box losses on pseudo-labels, as a share of λ. The paper has none."""
    focal_gamma: float = Field(default=1.5, ge=0)
    """At 0, the ROI classifier's loss is cross-entropy."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """The score that a pseudo-label must pass. With None, it follows each class's rate."""
    pseudo_rate: float = Field(default=0.6, gt=0)
    """Without a fixed threshold: pseudo-boxes per image, as a share of the labelled rate. A
    teacher whose R-precision is lower gives only that share, or it would teach its mistakes."""
    doubt_rate: float = Field(default=1.5, gt=0)
    """Boxes between the two rates are ignored, instead of taught as background."""
    threshold_images: int = Field(default=128, ge=4)
    """Those rates are counted over the teacher's boxes on so many recent images."""
    blend_probability: float = Field(default=1.0, ge=0, le=1)
    """How often the student's view of an unlabelled image is blended with a labelled one."""
    fresh_probability: float = Field(default=0.3, ge=0, le=1)
    """How often a batch takes a label that is new in this round, so that it counts at once."""
    augmented_images: int = Field(default=20, ge=0)
    """So many labelled images get further views. On a CPU, more cost more than they give."""
    labelled_batch: int = Field(default=2, ge=1)
    unlabelled_batch: int = Field(default=2, ge=1)
    """Images a step, over all processes."""
    sgd_rate: float | None = Field(default=None, gt=0)
    """Use the paper's SGD at this rate, in place of the detector's own optimiser."""
    warm_up_steps: int = Field(default=20, ge=1)
    final_rate_share: float = Field(default=0.1, ge=0, le=1)
    """The learning rate falls to this share of its peak in each round."""
    max_gradient_norm: float = Field(default=2.0, gt=0)
    most_zoom: float = Field(default=MOST_ZOOM, ge=1, le=MOST_ZOOM)
    """A tile is at most so many times narrower than its image. At 1, nothing is tiled."""

    def with_defaults(self, defaults: dict[str, Any]) -> "Recipe":
        """Take these values for the settings that were not given."""
        return Recipe(**defaults | self.model_dump(exclude_unset=True))

    def burn_in_for(self, labelled_count: int) -> int:
        """In steps. While labels have more to teach, a step on them beats one on pseudo-labels."""
        further = max(labelled_count / (self.burn_in_images or math.inf) - 1, 0)
        return round(self.burn_in_steps * (1 + 2 * further))

    def is_mutual(self, step: int, unlabelled_count: int) -> bool:
        """Whether a step after burn-in takes unlabelled images. Those that do are evenly spaced."""
        return step * unlabelled_count % self.full_pool < unlabelled_count

    def ema_at(self, step: int) -> float:
        """A round may end within burn-in, so the teacher follows then too, over a shorter past."""
        return min(self.ema, step / (step + 9)) if step < self.burn_in_steps else self.ema

    def supervised(self) -> "Recipe":
        return self.model_copy(update={"unlabelled_weight": 0.0})


PAPER: dict[str, Any] = {
    "burn_in_images": None,
    "full_pool": 1,
    "threshold": 0.7,
    "unlabelled_weight": 4.0,
    "pseudo_box_weight": 0.0,
    "blend_probability": 0.0,
}
RECIPES = {
    "default": Recipe(),
    "paper": Recipe(**PAPER, ema=0.99),
    "coco": Recipe(  # the official settings for 0.5 to 10% of COCO
        **PAPER,
        burn_in_steps=2000,
        burn_in_share=1.0,
        ema=0.9996,
        labelled_batch=32,
        unlabelled_batch=32,
        sgd_rate=0.01,
        warm_up_steps=1000,
        final_rate_share=1.0,
        max_gradient_norm=math.inf,
    ),
}
RCNN = {
    "burn_in_images": None,
    "full_pool": 1,
    "unlabelled_weight": 1.0,
    "pseudo_box_weight": 0.0,
    "blend_probability": 0.0,
    "pseudo_rate": 0.8,
}
DETECTOR_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("fast", "cuda"): {"augmented_images": 400},
    ("detectron2", "cpu"): RCNN
    | {"burn_in_steps": 150, "ema": 0.9, "labelled_batch": 1, "unlabelled_batch": 1},
    ("detectron2", "cuda"): RCNN
    | {"burn_in_steps": 300, "labelled_batch": 4, "unlabelled_batch": 4},
}
"""By detector and type of device. On a CPU, a whole R-CNN gets only a few hundred steps."""


def recipe_named(name: str) -> Recipe:
    """One of `RECIPES`, or a JSON file of the settings that differ from the default."""
    if name in RECIPES:
        return RECIPES[name]
    if not Path(name).is_file():
        raise UserError(f"There is no recipe {name!r}. Give {', '.join(RECIPES)} or a JSON file.")
    return read_json(Path(name), Recipe, "a recipe")
