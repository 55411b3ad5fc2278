"""What the trainer needs of a two-stage detector."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import Optimizer

from ubt_core.structures.boxes import Boxes, Floats
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example, Targets

Point = tuple[float, float]
"""x and y, as fractions of the image."""


@dataclass(frozen=True)
class NetworkOutput:
    """A network's output on a batch, set against the targets.

    The ROI classifier's loss is left to the trainer. Its column 0 is background.

    Attributes:
        rpn_class, rpn_box, roi_box: Scalar losses.
        roi_logits: (R, 1 + classes) for the sampled regions.
        roi_answers: (R, 1 + classes) true for every answer that the targets allow.
    """

    rpn_class: Tensor
    rpn_box: Tensor
    roi_box: Tensor
    roi_logits: Tensor
    roi_answers: Tensor


class Network[View](nn.Module, ABC):
    """The trained part of a detector. Teacher and student are one each.

    A `View` is an image, in whatever form the network takes.
    """

    def load_pretrained(self) -> None:
        """Take the weights that training starts from, if it has any."""

    def initialise_classes(
        self, batch: Sequence[tuple[View, Targets]], classes: Collection[int]
    ) -> None:
        """Fit these classes' output weights to their first boxes, if there is a closed form."""

    @abstractmethod
    def losses(self, batch: Sequence[tuple[View, Targets]]) -> NetworkOutput:
        """Run on each view and set the output against its targets."""

    @abstractmethod
    def candidates(self, view: View) -> Boxes:
        """Scored boxes, before non-maximum suppression."""

    def candidates_at(self, view: View, point: Point) -> Boxes:
        """The candidates for a click. A network that can should add unlikely ones around it."""
        return self.candidates(view)

    @abstractmethod
    def grow(self, class_count: int) -> None:
        """Make room for new classes, keeping all that was learned."""

    @abstractmethod
    def keep_classes(self, numbers: Sequence[int]) -> None:
        """Keep only these classes' outputs, in this order."""

    @abstractmethod
    def optimizer(self) -> Optimizer:
        """An optimiser of this network, at its peak learning rates."""


class Detector[View](Protocol):
    """Makes networks, and the views of images that they take."""

    name: str
    is_light: bool
    """Whether a CPU trains and scores it in a small part of a second an image."""
    batch: int
    """How many images `prepare` had best be given at once."""

    def network(self, class_count: int) -> Network[View]:
        """An untrained network."""

    def prepare(self, *images: ImageFile, labelled: bool) -> None:
        """Do the slow one-off work for some images, so that their views come quickly."""

    def is_prepared(self, image: ImageFile, *, labelled: bool) -> bool: ...

    def plain_view(self, image: ImageFile) -> View:
        """The view to predict on."""

    def labelled_view(self, example: Example, rng: Generator) -> tuple[View, Targets]:
        """A random view for the student, with the targets moved to match."""

    def weak_and_strong_views(self, image: ImageFile, rng: Generator) -> tuple[View, View]:
        """The teacher's view and the student's. A box on one fits the other."""

    def blend(self, view: View, other: View) -> View:
        """A view that shows the objects of both."""

    def embedding(self, image: ImageFile) -> Floats:
        """A unit vector that is alike for images that look alike."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the files, and return the settings, from which it can be loaded."""
