"""The calls we make to one Label Studio project."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.parse_error import ParsingError

from backend.store.facts import Link
from backend.studio.regions import MODEL_VERSION
from backend.workspace import Workspace
from ubt_core.errors import UserError

PAGE_SIZE = 1000
IDS_PER_REQUEST = 200
SUMMARY_FIELDS = "id,data,updated_at,total_annotations,cancelled_annotations,total_predictions"
ANNOTATION_FIELDS = (
    "annotations,result,was_cancelled,ground_truth,lead_time,completed_by,parent_prediction,"
    "parent_annotation,created_at,draft_created_at,import_id,updated_by"
)

Json = dict[str, Any]

_publishing = threading.Lock()  # or two threads could each give one task a prediction


class StudioError(UserError):
    """Label Studio is out of reach, or refused a call."""


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn the SDK's errors, which quote whole responses, into a cause and a remedy."""
    try:
        yield
    except httpx.HTTPError as error:
        raise StudioError(
            f"Cannot reach Label Studio at {url} ({type(error).__name__}). "
            "Check that it is running. "
            "From inside a container, localhost is the container: give the address of the host."
        ) from None
    except (json.JSONDecodeError, ParsingError):
        raise StudioError(
            f"{url} does not answer as Label Studio does. Check the address, and http or https."
        ) from None
    except ApiError as error:
        body = error.body if isinstance(error.body, dict) else {}
        detail = body.get("validation_errors") or body.get("detail") or "no reason given"
        remedy = {
            401: "Set LABEL_STUDIO_API_KEY to a valid token, from Account & Settings.",
            404: "Check the address. If the project was deleted, `ubt restore` brings it back.",
        }.get(error.status_code or 0, "Its log may say more.")
        raise StudioError(
            f"Label Studio at {url} answered {error.status_code} ({str(detail)[:300]}). {remedy}"
        ) from None


def open_api(url: str, token: str, http: httpx.Client | None = None) -> LabelStudio:
    with explained(url):
        http = http or http_client(url)
        return LabelStudio(base_url=url, api_key=token, httpx_client=http, timeout=120)


def http_client(url: str) -> httpx.Client:
    """Follows no redirect, which could carry the token away, and uses no proxy for loopback."""
    loopback = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
    return httpx.Client(timeout=120, follow_redirects=False, trust_env=not loopback)


class Studio:
    def __init__(self, url: str, token: str, project: int) -> None:
        self.url = url
        self._project = project
        self._workspace: Workspace | None = None
        self._http = http_client(url)
        self.api = open_api(url, token, self._http)

    @classmethod
    def of(cls, workspace: Workspace) -> Studio:
        with workspace.store() as store:
            link = store.get(Link)
        if not link.studio_url or link.project is None:
            raise StudioError("This workspace has no project yet. Run `ubt up`.")
        studio = cls(link.studio_url, workspace.secrets().studio_token, link.project)
        studio._workspace = workspace
        return studio

    @property
    def project(self) -> int:
        """A workspace's project gets another number when it is restored after a deletion."""
        if not self._workspace:
            return self._project
        with self._workspace.store() as store:
            return store.get(Link).project or self._project

    def controls(self) -> Json:
        """The labelling interface's controls, as Label Studio parses them."""
        with explained(self.url):
            return self.api.projects.get(self.project).parsed_label_config or {}

    def label_config(self) -> str:
        with explained(self.url):
            return self.api.projects.get(self.project).label_config or ""

    def set_label_config(self, config: str) -> None:
        with explained(self.url):
            self.api.projects.update(self.project, label_config=config)

    def newest_change(self) -> tuple[str | None, int]:
        """When any task last changed, and how many tasks there are."""
        query = {"ordering": ["-tasks:updated_at"]}
        tasks, total = self._page(query, "id,updated_at", size=1)
        return tasks[0]["updated_at"] if tasks else None, total

    def summaries(self, changed_after: str | None, annotated: bool = False) -> Iterator[list[Json]]:
        """Pages of tasks without their annotations. Paged by id, so a deletion hides none."""
        filters = [_greater("updated_at", "Datetime", changed_after)] if changed_after else []
        filters += [_greater("total_annotations", "Number", 0)] if annotated else []
        last_id, more = 0, True
        while more:
            items = [*filters, _greater("id", "Number", last_id)]
            query = {"filters": {"conjunction": "and", "items": items}, "ordering": ["tasks:id"]}
            tasks, total = self._page(query, SUMMARY_FIELDS)
            yield tasks
            more = 0 < len(tasks) < total
            last_id = tasks[-1]["id"] if tasks else last_id

    def with_annotations(self, task_ids: Sequence[int]) -> Iterator[Json]:
        return self._by_id(task_ids, f"{SUMMARY_FIELDS},{ANNOTATION_FIELDS}")

    def add_tasks(self, tasks: Sequence[Json]) -> None:
        with explained(self.url):
            self.api.projects.import_tasks(self.project, request=tasks)  # type: ignore[arg-type]

    def add_annotation(self, task_id: int, **fields: Any) -> None:
        self._call("POST", f"/api/tasks/{task_id}/annotations/", json=fields)

    def update_annotation(self, annotation_id: int, **fields: Any) -> None:
        self._call("PATCH", f"/api/annotations/{annotation_id}/", json=fields)

    def set_data(self, key: str, values: Mapping[int, str | None]) -> None:
        """Set one key in each task's data, or with None remove it. The others stay."""
        for task in self._by_id(list(values), "id,data"):
            data = {name: value for name, value in task["data"].items() if name != key}
            if (value := values[task["id"]]) is not None:
                data[key] = value
            with explained(self.url):
                self.api.tasks.update(str(task["id"]), data=data)

    def set_finished(self, task_id: int, finished: bool) -> None:
        """The label stream passes over a finished task, even one without an annotation."""
        self._call("PATCH", f"/api/tasks/{task_id}/", json={"is_labeled": finished})

    def publish(self, predictions: Mapping[int, Json]) -> None:
        """Give each task its prediction. Ours change in place: a deletion could fail a Submit.

        The bulk import is no use: it recounts the whole project, and drops boxes without a word.
        """
        with _publishing:
            for task in self._by_id(list(predictions), "id,predictions,model_version"):
                prediction = predictions[task["id"]]
                ours = [p["id"] for p in task["predictions"] if p["model_version"] == MODEL_VERSION]
                for prediction_id in ours:
                    self._call("PATCH", f"/api/predictions/{prediction_id}/", json=prediction)
                if not ours:
                    owner = {"task": task["id"], "project": self.project}
                    self._call("POST", "/api/predictions/", json=prediction | owner)

    def add_empty_predictions(self, task_ids: Sequence[int]) -> None:
        """Put the tasks that lack our prediction last in the queue, with an empty one.

        They go in one request, as quick annotators outrun a request for each.
        """
        with _publishing:
            empty = [
                {"task": task["id"], "result": [], "score": 1.0, "model_version": MODEL_VERSION}
                for task in self._by_id(task_ids, "id,predictions,model_version")
                if all(p["model_version"] != MODEL_VERSION for p in task["predictions"])
            ]
            if empty:
                self._call("POST", f"/api/projects/{self.project}/import/predictions", json=empty)

    def tabs(self) -> dict[int, Json]:
        """The Data Manager's tabs, by id."""
        views = self._call("GET", "/api/dm/views/", params={"project": self.project})
        return {view["id"]: view["data"] or {} for view in views}

    def add_tab(self, tab: Json) -> int:
        body = {"project": self.project, "data": tab}
        return int(self._call("POST", "/api/dm/views/", json=body)["id"])

    def update_tab(self, tab_id: int, tab: Json) -> None:
        self._call("PATCH", f"/api/dm/views/{tab_id}/", json={"project": self.project, "data": tab})

    def delete_tab(self, tab_id: int) -> None:
        self._call("DELETE", f"/api/dm/views/{tab_id}/")

    def member_ids(self) -> set[int]:
        return {user["id"] for user in self._call("GET", "/api/users/")}

    def remove_predictions(self) -> None:
        """Delete ours, and no other model's."""
        path = f"/api/projects/{self.project}/model-versions/"
        self._call("DELETE", path, json={"model_version": MODEL_VERSION})

    def invitation(self) -> str:
        """The path at which a new member can sign up."""
        return self._call("GET", "/api/invite")["invite_url"]

    def _call(self, method: str, path: str, **options: Any) -> Any:
        """Call the API directly, for routes that the SDK lacks and tasks that it parses slowly."""
        with explained(self.url):
            headers = self.api.get_auth_headers()
            response = self._http.request(method, self.url + path, headers=headers, **options)
            is_json = "json" in response.headers.get("content-type", "") and response.content
            if not response.is_success:
                body = response.json() if is_json else None
                raise ApiError(status_code=response.status_code, body=body)
            return response.json() if response.content else None

    def _by_id(self, task_ids: Sequence[int], fields: str) -> Iterator[Json]:
        for start in range(0, len(task_ids), IDS_PER_REQUEST):
            included = task_ids[start : start + IDS_PER_REQUEST]
            query = {"selectedItems": {"all": False, "included": included}}
            yield from self._page(query, fields, nested=True)[0]

    def _page(
        self, query: Json, fields: str, size: int = PAGE_SIZE, nested: bool = False
    ) -> tuple[list[Json], int]:
        parameters = {
            "project": self.project,
            "query": json.dumps(query, separators=(",", ":")),
            "include": fields,
            "fields": "all" if nested else "task_only",
            "page_size": size,
            "resolve_uri": False,
        }
        page = self._call("GET", "/api/tasks/", params=parameters)
        return page["tasks"], page["total"]


def _greater(column: str, kind: str, value: object) -> Json:
    return {"filter": f"filter:tasks:{column}", "operator": "greater", "type": kind, "value": value}
