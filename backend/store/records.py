"""The types of the store's rows."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ubt_core.structures.image_file import ImageFile

if TYPE_CHECKING:
    from ubt_core.structures.boxes import Boxes

State = Literal["open", "labelled", "skipped", "unreviewed"]
"""`unreviewed` tasks hold only annotations that Label Studio made in bulk from predictions."""


@dataclass(frozen=True)
class Task:
    """`image` is None until the file has been fetched, and when it has a `problem`."""

    id: int
    source: str
    state: State
    annotation_json: str | None
    disputed: bool
    held_out: bool
    generation: int
    shown: int | None
    image: ImageFile | None
    problem: str | None
    review: str | None
    imported_classes: tuple[int, ...] | None
    searched: tuple[int, ...] | None
    """The classes that its annotator could choose. None for a label made outside the editor."""
    submitted_at: float | None
    labelled_dhash: int | None
    replaced: bool
    """Whether the file has become another picture since it was labelled."""

    @cached_property
    def annotation(self) -> dict[str, Any] | None:
        return json.loads(self.annotation_json or "null")


@dataclass(frozen=True)
class Prefill:
    """One set of boxes offered for a task, best first.

    `boxes` includes some below the threshold.
    """

    id: int
    task: int
    version: int | None
    published_at: float
    priority: float
    shown_count: int
    boxes: Boxes

    @property
    def shown(self) -> Boxes:
        return self.boxes[: self.shown_count]
