"""Label Studio's ML backend protocol. Every call runs inside an annotator's own request."""

import json
import time
from typing import Any

from flask import Blueprint, request
from pydantic import BaseModel, Field

from backend.store.database import Store
from backend.store.facts import Controls
from backend.store.learning import Served
from backend.store.schema import Schema
from backend.studio.prompts import click_request
from backend.studio.regions import MODEL_VERSION, Region, prediction
from backend.workspace import Workspace
from backend.workspace.events import save_event

WAIT_SECONDS = 3.0
CLICK_WAIT_SECONDS = 15.0
"""Enough for the slowest case, which is `detectron2` on a CPU that is also training."""
MOST_AWAITED_TASKS = 8
NO_ANSWER: list[Any] = []
"""Label Studio stores nothing for this entry, and asks again next time."""


class _Task(BaseModel):
    id: int | None = Field(None, ge=0, lt=2**63)
    drafts: Any = None


class _Parameters(BaseModel):
    context: dict[str, Any] | None = None
    """What the annotator drew with a smart tool. Label Studio stores no answer to that."""


class _PredictRequest(BaseModel):
    tasks: list[_Task]
    params: _Parameters | None = None


class _Event(BaseModel):
    action: str


def protocol(workspace: Workspace) -> Blueprint:
    routes = Blueprint("protocol", __name__)
    requests = workspace.requests

    @routes.get("/health")
    def health() -> dict[str, Any]:
        return {"status": "UP"}

    @routes.post("/setup")
    def setup() -> dict[str, Any]:
        return {"model_version": MODEL_VERSION}

    @routes.get("/versions")
    def versions() -> dict[str, Any]:
        return {"versions": [MODEL_VERSION]}

    @routes.post("/webhook")
    def webhook() -> dict[str, Any]:
        event = _Event.model_validate_json(request.get_data())
        save_event(workspace, json.loads(request.get_data()))
        if event.action == "PROJECT_UPDATED":
            requests.post("settings")
        requests.post("train" if event.action == "START_TRAINING" and not is_paused() else "sync")
        return {"status": "ok"}

    @routes.post("/predict")
    def predict() -> dict[str, Any]:
        asked = _PredictRequest.model_validate_json(request.get_data())
        if asked.params and asked.params.context and len(asked.tasks) == 1:
            regions = clicked_boxes(asked.tasks[0], asked.params.context)
            return {"results": [{"result": regions, "model_version": MODEL_VERSION}]}
        ids = [task.id for task in asked.tasks]
        with workspace.store() as store:
            await_boxes(store, [id_ for id_ in ids if id_ is not None])
            schema = store.get(Schema)
            prefills = [None if id_ is None else store.prefills.latest(id_) for id_ in ids]
        return {"results": [prediction(p, schema) if p else NO_ANSWER for p in prefills]}

    def is_paused() -> bool:
        """Whether training is paused. Label Studio's Start Training must not override a pause."""
        with workspace.store() as store:
            return store.get(Controls).paused

    def clicked_boxes(task: _Task, context: dict[str, Any]) -> list[Region]:
        """The boxes for a click.

        An empty result is still sent, as only a result clears the point.
        """
        if task.id is None or not (click := click_request(task.id, context, task.drafts)):
            return []
        answer = requests.ask_click(click.model_dump_json(), CLICK_WAIT_SECONDS)
        return list(json.loads(answer or "[]"))

    def await_boxes(store: Store, ids: list[int]) -> None:
        """Wait briefly for the worker to predict on these tasks. It publishes the rest later."""
        served = store.get(Served)
        if served.version is None and not served.fallback:
            return
        unscored = [id_ for id_ in ids if not store.prefills.latest(id_)]
        awaited = unscored[:MOST_AWAITED_TASKS]
        for id_ in awaited:
            requests.request("score", id_)
        deadline = time.monotonic() + WAIT_SECONDS
        while set(awaited) & set(requests.requested("score")) and time.monotonic() < deadline:
            time.sleep(0.01)
        for id_ in awaited:
            requests.withdraw("score", id_)
        for id_ in unscored:
            if not store.prefills.latest(id_):
                requests.request("publish", id_)

    return routes
