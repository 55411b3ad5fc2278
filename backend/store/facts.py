"""The store's single records. Each is saved under the name of its class."""

from typing import Any, Literal

from pydantic import BaseModel

from ubt_core.evaluation.estimates import Outlook
from ubt_core.hub import DETR

Part = Literal["sync", "images", "learning", "publishing", "models", "processes"]


class Fact(BaseModel):
    pass


class Link(Fact):
    """Where Label Studio, the project, the backend and the image folder are."""

    studio_url: str | None = None
    public_url: str | None = None
    """Label Studio's address for people."""
    project: int | None = None
    project_created: str | None = None
    """Tells a team's project from one with the same number on another server."""
    backend_url: str | None = None
    """The backend's address for Label Studio; the next two are for this machine and for people."""
    local_url: str | None = None
    page_url: str | None = None
    image_folder: str | None = None
    """None when Label Studio is the team's own."""


class Setup(Fact):
    """What the user chose when starting the service."""

    detector: str = "fast"
    detector_options: dict[str, str] = {}
    recipe: str = "default"
    launcher: str | None = None
    """A command, such as torchrun with its options, that runs the rounds."""
    pretrained: str | None = DETR
    """The detector whose boxes are offered for the labels that it knows."""


class Borrowed(Fact):
    """The project's settings as they were before `ubt connect` changed them."""

    settings: dict[str, Any] | None = None


class Controls(Fact):
    """What people have asked of the worker."""

    paused: bool = False
    held_version: int | None = None
    """Served in place of newer models, until it is released."""


class Comparison(Fact):
    """Held-out AP of two new models, trained for the same time on so many labels."""

    labels_seen: int = 0
    mutual_ap: float = 0
    supervised_ap: float = 0


class Contest(Fact):
    """`StandIn.leads`, and the detector that they were measured against."""

    detector: str | None = None
    leads: dict[int, float] = {}


class Label(BaseModel):
    """A class as the labelling interface offers it."""

    name: str
    alias: str | None = None
    control: str
    rectangle: str | None = None
    """The separate `Rectangle` control that draws for a `Labels` control."""
    predicted_values: list[str] = []


class KnownClass(BaseModel):
    name: str
    added_at: float
    former_names: list[str] = []


class Schema(Fact):
    """The labelling interface, and every class that it ever had, in an order that never moves."""

    image_tag: str = "image"
    data_key: str = "image"
    labels: list[Label] = []
    classes: list[KnownClass] = []

    @property
    def class_names(self) -> list[str]:
        return [known.name for known in self.classes]

    def class_numbers(self) -> dict[str, int]:
        """The class for each spelling that an annotation may use."""
        numbers: dict[str, int] = {}
        for number, known in enumerate(self.classes):
            for name in (known.name, *known.former_names):
                numbers.setdefault(name, number)
        return numbers | {label.alias: numbers[label.name] for label in self.labels if label.alias}

    def offered(self) -> dict[int, Label]:
        """The label of each class that annotators can still choose."""
        numbers, names = self.class_numbers(), set(self.class_names)
        current_last = sorted(self.labels, key=lambda label: label.name in names)
        return {numbers[label.name]: label for label in current_last}


class SyncMark(Fact):
    """How far our copy follows Label Studio."""

    newest_change: str | None = None
    noticed_at: float = 0
    """When we first saw that change."""
    synced_at: float | None = None
    task_count: int = 0
    revision: int = 0
    """Rises whenever labels or classes change."""


class Served(Fact):
    """The model whose boxes annotators get, and how far its queue has been written."""

    version: int | None = None
    standing_in: bool = False
    """Whether a pretrained detector gives boxes, which it does before any version."""
    edition: int = 1
    queued: int = 0
    capped: int = 0
    """Tasks on which the model found more boxes than a prefill may hold."""


class Activity(Fact):
    stage: str = "Starting"
    share: float | None = None
    seconds_left: float | None = None


class Problems(Fact):
    """What keeps each part from working, with the remedy."""

    by_part: dict[Part, str] = {}

    def note(self, part: Part, message: str | None) -> None:
        self.by_part.pop(part, None)
        if message:
            self.by_part[part] = message


class Round(BaseModel):
    """A finished round. If it was not refused, its number is the model's version."""

    number: int
    finished_at: float
    labels_seen: int
    labels_fingerprint: int = 0
    seconds_on_these_labels: float = 0
    refusal: str | None = None
    outlook: Outlook | None = None
    box_counts: list[int] = []
    box_rates: list[float] = []
    pseudo_rates: list[float] = []
