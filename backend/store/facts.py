"""The store's single records. Each is saved under the name of its class."""

from typing import Any, Literal

from pydantic import BaseModel

from ubt_core.selection.orders import DEFAULT_ORDER, Order
from ubt_core.utils.hub import DETR

Part = Literal["sync", "images", "learning", "publishing", "models", "processes", "finishing"]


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
    order: Order = DEFAULT_ORDER


class Borrowed(Fact):
    """The project's settings as they were before `ubt connect` changed them."""

    settings: dict[str, Any] | None = None


class Controls(Fact):
    """What people have asked of the worker."""

    paused: bool = False
    held_version: int | None = None
    """Served in place of newer models, until it is released."""


class SyncMark(Fact):
    """The state of the sync with Label Studio."""

    newest_change: str | None = None
    noticed_at: float = 0
    """When we first saw that change."""
    synced_at: float | None = None
    task_count: int = 0
    studio_task_count: int = 0
    """Above `task_count` while a first sync is under way."""
    revision: int = 0
    """Rises whenever labels or classes change."""


class Activity(Fact):
    stage: str = "Starting"
    share: float | None = None
    seconds_left: float | None = None


class Problems(Fact):
    """The current error of each part of the service, with its remedy."""

    by_part: dict[Part, str] = {}

    def note(self, part: Part, message: str | None) -> None:
        self.by_part.pop(part, None)
        if message:
            self.by_part[part] = message
