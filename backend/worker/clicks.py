"""Answers annotators' clicks, on a thread of its own, so that none waits for a training step."""

import json
import logging
import math
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from backend.store.database import Store
from backend.store.schema import Schema
from backend.studio.client import Studio
from backend.studio.downloads import with_image
from backend.studio.prompts import ClickRequest
from backend.studio.regions import CLICKED_PREFIX, Region, read_regions, to_regions
from backend.utils.errors import MENDABLE
from backend.workspace import Workspace
from backend.workspace.versions import Versions
from ubt_core.errors import UserError, describe
from ubt_core.modeling.model import Model
from ubt_core.modeling.prompting import candidates_at, class_agnostic_model, extents, holds
from ubt_core.modeling.protocol import Point
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import ImageFile

POLL_SECONDS = 0.02
SAME_SPOT = 0.01
"""As a share of the image, which is about eight pixels of the screen."""
REPEAT_SECONDS = 60
"""After this long, a click on the same spot starts again from the likeliest box."""

log = logging.getLogger(__name__)


def serve_clicks(workspace: Workspace) -> None:
    clicks = Clicks(workspace, workspace.store())
    while True:
        with suppress(OSError):  # the loop reports a full disk
            clicks.answer_waiting()
        time.sleep(POLL_SECONDS)


@dataclass(frozen=True)
class Click:
    """A point, the boxes that it may mean, and how often it was clicked again."""

    task: int
    point: Point
    region_id: str
    boxes: Boxes
    made_at: float
    repeats: int = 0

    @property
    def box(self) -> Boxes:
        return self.boxes[np.array([self.repeats % len(self.boxes)])]

    def is_at(self, task: int, point: Point) -> bool:
        is_near = task == self.task and math.dist(point, self.point) < SAME_SPOT
        return is_near and bool(holds(self.box, point).all())


class Clicks:
    def __init__(self, workspace: Workspace, store: Store) -> None:
        self._workspace, self._store = workspace, store
        self._recent: dict[str, Click] = {}
        self._served: tuple[Path, Model] | None = None
        self._class_agnostic: Model | None = None

    def answer_waiting(self) -> None:
        requests = self._workspace.requests
        for name, text in requests.clicks():
            before, regions = self._recent, []
            try:
                regions = self._answer(ClickRequest.model_validate_json(text))
            except MENDABLE as error:
                log.warning("A click got no box. %s", describe(error))
            except Exception:  # a click must not cost the training in progress
                log.exception("A click got no box.")
            if not requests.answer_click(name, json.dumps(regions)):
                self._recent = before  # nobody saw that box, so the next click gets it

    def _answer(self, request: ClickRequest) -> list[Region]:
        """One box for each point. A box with the id of one on the screen takes its place."""
        task, schema = self._store.tasks.get(request.task), self._store.get(Schema)
        if task and not task.image:
            task = with_image(task, self._workspace, self._store, Studio.of(self._workspace))
        if not task or not task.image:
            return []
        now = time.monotonic()
        recent = {id_: c for id_, c in self._recent.items() if now - c.made_at < REPEAT_SECONDS}
        on_screen = read_regions({"result": request.on_screen}, schema, task.image.size).boxes
        given: dict[str, Boxes] = {}
        for prompt in request.prompts:
            click = next((c for c in recent.values() if c.is_at(task.id, prompt.point)), None)
            if not click:
                taken = Boxes.join([on_screen, *given.values()])
                found = self._candidates(task.image, task.held_out, prompt.point, taken, schema)
                if not (boxes := extents(found, prompt.point, taken)):
                    continue
                id_ = CLICKED_PREFIX + uuid.uuid4().hex[:10]
                click = Click(task.id, prompt.point, id_, boxes, now)
            elif prompt is request.prompts[-1]:
                click = replace(click, repeats=click.repeats + 1, made_at=now)
            recent[click.region_id], given[click.region_id] = click, click.box
        self._recent = recent
        return to_regions(Boxes.join(list(given.values())), list(given), schema, scores=False)

    def _candidates(
        self, image: ImageFile, is_held_out: bool, point: Point, on_screen: Boxes, schema: Schema
    ) -> Boxes:
        """The boxes that a click may mean.

        The served model is not used on held-out images, as it would bias the labels that measure
        it.
        """
        offered = list(schema.offered())
        if not is_held_out and (model := self._served_model()):
            found = schema.live_boxes(candidates_at(model, image, point))
            return found[np.isin(found.classes, offered)]
        if not self._class_agnostic:
            self._class_agnostic = class_agnostic_model(image, self._workspace.features)
        found = candidates_at(self._class_agnostic, image, point)
        latest = next((n for n in reversed(on_screen.classes) if n in offered), offered[0])
        return replace(found, classes=np.full(len(found), latest))

    def _served_model(self) -> Model | None:
        """The served model, or the last one loaded if that version is missing."""
        with suppress(UserError):
            path = Versions(self._workspace, self._store).served_path()
            if not self._served or self._served[0] != path:
                self._served = path, Model.load(path, self._workspace.features)
        return self._served[1] if self._served else None
