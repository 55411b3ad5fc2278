"""The store's single records. Each is saved under the name of its class."""

from typing import Literal

from pydantic import BaseModel

Part = Literal["sync", "images", "learning", "models"]


class Fact(BaseModel):
    pass


class Link(Fact):
    """Where Label Studio, the project, the backend and the image folder are."""

    studio_url: str | None = None
    project: int | None = None
    backend_url: str | None = None
    image_folder: str | None = None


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
        numbers = self.class_numbers()
        current_last = sorted(self.labels, key=lambda label: label.name in self.class_names)
        return {numbers[label.name]: label for label in current_last}


class SyncMark(Fact):
    """How far our copy follows Label Studio."""

    newest_change: str | None = None
    noticed_at: float = 0
    """When we first saw that change."""
    synced_at: float | None = None
    revision: int = 0
    """Rises whenever labels or classes change."""


class Served(Fact):
    """The model whose boxes annotators get, and how far its queue has been written."""

    version: int | None = None
    edition: int = 1
    queued: int = 0


class Activity(Fact):
    stage: str = "Starting"
    share: float | None = None
    seconds_left: float | None = None


class Problems(Fact):
    """What keeps each part from working, with the remedy."""

    by_part: dict[Part, str] = {}


class Round(BaseModel):
    """A finished round. If it was not refused, its number is the model's version."""

    number: int
    finished_at: float
    labels_seen: int
    labels_fingerprint: int
    seconds_on_these_labels: float
    refusal: str | None
