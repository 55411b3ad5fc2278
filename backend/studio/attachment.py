"""Attaches the backend to a Label Studio project, and detaches it again."""

import base64
import html
import logging
import re
from typing import Any

from backend.store.database import Store
from backend.store.facts import Borrowed, Link
from backend.store.learning import Served
from backend.studio.click_tool import remove_click_tool
from backend.studio.client import Studio, StudioError, explained
from backend.studio.finishing import release_all
from backend.studio.project_copy import copy_project
from backend.studio.regions import MODEL_VERSION
from backend.studio.review_tab import keep_tab, remove_tab
from backend.workspace.events import ANNOTATION_ACTIONS

BACKEND_USER = "label-studio"
SETTINGS: dict[str, Any] = {
    "sampling": "Uncertainty sampling",
    "model_version": MODEL_VERSION,
    "show_collab_predictions": True,
    "evaluate_predictions_automatically": False,  # or every sync would call `/predict`
    "reveal_preannotations_interactively": False,  # or tasks would open without their boxes
}
"""The project settings that make Label Studio serve our boxes in our order."""
WEBHOOK_ACTIONS = [*ANNOTATION_ACTIONS, "ANNOTATIONS_DELETED", "TASKS_DELETED", "PROJECT_UPDATED"]
"""Task creation is left out, as its payload can hold thousands of tasks. Polling finds them."""
STATUS_LINK = re.compile(r"<p><a [^>]*>Assistant status</a></p>")
DOT_NEEDED = "Label Studio takes one only if --backend-url has an IP address or a name with a dot."

log = logging.getLogger(__name__)


def attach_backend(
    store: Store, studio: Studio, backend_url: str, page_url: str, secret: str
) -> list[str]:
    """Connect the backend and its webhook. Returns the project's settings that changed."""
    api = studio.api
    with explained(studio.url):
        project = api.projects.get(studio.project)
    require_being_first(studio, store.get(Link).backend_url)
    before = {name: getattr(project, name) for name in SETTINGS}
    with store.editing(Borrowed) as borrowed:
        borrowed.settings = before | (borrowed.settings or {})
    _connect(studio, backend_url, store.get(Link).backend_url, secret)
    if not _point_webhook(studio, backend_url, store.get(Link).backend_url, secret):
        log.warning("There is no webhook, so corrections arrive a few seconds late. %s", DOT_NEEDED)
    link = f'<p><a href="{html.escape(page_url)}/" target="_blank">Assistant status</a></p>'
    with explained(studio.url):
        instructions = STATUS_LINK.sub("", project.expert_instruction or "") + link
        api.projects.update(studio.project, expert_instruction=instructions, **SETTINGS)
        copy_project(store, api.projects.get(studio.project))
    return [
        f"{name}: {before[name]!r} → {new!r}"
        for name, new in SETTINGS.items()
        if before[name] != new
    ]


def keep_attached(store: Store, studio: Studio, secret: str) -> list[str]:
    """Restore the model, webhook, settings and tab if someone changed them. Returns their names."""
    mended, backend_url = [], store.get(Link).backend_url or ""
    with explained(studio.url):
        copy_project(store, studio.api.projects.get(studio.project))
    if not any(each.url == backend_url and each.is_interactive for each in our_backends(studio)):
        _connect(studio, backend_url, None, secret)
        mended.append("model")
    require_being_first(studio)
    wanted = _webhook(backend_url, secret)
    found = [{name: getattr(x, name) for name in wanted} for x in our_webhooks(studio, backend_url)]
    found = [webhook | {"actions": sorted(webhook["actions"] or [])} for webhook in found]
    if found != [wanted] and _point_webhook(studio, backend_url, None, secret):
        mended.append("webhook")
    with explained(studio.url):
        project = studio.api.projects.get(studio.project)
        if changed := {k: v for k, v in SETTINGS.items() if getattr(project, k) != v}:
            studio.api.projects.update(studio.project, **changed)
    return [*mended, *changed, *["Review tab"] * keep_tab(store, studio)]


def detach_backend(store: Store, studio: Studio) -> None:
    """Remove all that we added to the project, and put its settings back. Annotations stay."""
    api = studio.api
    release_all(store, studio)
    remove_tab(store, studio)
    remove_click_tool(store, studio)
    with explained(studio.url):
        for webhook in our_webhooks(studio, store.get(Link).backend_url):
            api.webhooks.delete(webhook.id)
        for backend in our_backends(studio):
            api.ml.delete(backend.id)
        studio.remove_predictions()
        instructions = api.projects.get(studio.project).expert_instruction or ""
        settings = store.get(Borrowed).settings or {}
        api.projects.update(
            studio.project, expert_instruction=STATUS_LINK.sub("", instructions), **settings
        )
    store.put(Borrowed())
    store.tasks.forget_publishing()
    with store.editing(Served) as served:
        served.generation += 1  # connecting again must publish afresh


def require_being_first(studio: Studio, backend_url: str | None = None) -> None:
    with explained(studio.url):
        backends = studio.api.ml.list(project=studio.project)
    first = min(backends, key=lambda backend: backend.id or 0, default=None)
    if first and first.title != MODEL_VERSION and first.url != backend_url:
        raise StudioError(
            f"Label Studio asks only a project's first model for boxes, and that is {first.title}. "
            "Remove it under Settings → Model. Its predictions stay."
        )


def _connect(studio: Studio, backend_url: str, former_url: str | None, secret: str) -> None:
    urls = backend_url, former_url
    connection: dict[str, Any] = {
        "url": backend_url,
        "project": studio.project,
        "title": MODEL_VERSION,
        "is_interactive": True,  # or Label Studio sends no clicks
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": BACKEND_USER,
        "basic_auth_pass": secret,
    }
    with explained(studio.url):  # people may have changed its title or its address
        backends = studio.api.ml.list(project=studio.project)
    ours = [x.id for x in backends if x.title == MODEL_VERSION or x.url in urls]
    try:
        with explained(studio.url):
            if ours:
                studio.api.ml.update(ours[0], **connection)
            else:
                studio.api.ml.create(**connection)
    except StudioError as error:
        with explained(studio.url):
            for half_made in {backend.id for backend in our_backends(studio)} - set(ours):
                studio.api.ml.delete(half_made)
        if "reserved network address" in str(error):
            raise StudioError(
                f"Label Studio refuses to call the private address {backend_url}. If you trust all "
                "its users, start it with LABEL_STUDIO_ML_BLOCK_LOCAL_IP=false and "
                "LABEL_STUDIO_SSRF_PROTECTION_ENABLED=false."
            ) from None
        if "ML backend" in str(error):
            raise StudioError(
                f"Label Studio cannot reach the backend at {backend_url}. Give --backend-url the "
                "address of this machine as Label Studio sees it, and listen there with --host. "
                "From a container or another machine, localhost is not this one."
            ) from None
        raise


def _webhook(backend_url: str, secret: str) -> dict[str, Any]:
    credentials = base64.b64encode(f"{BACKEND_USER}:{secret}".encode()).decode()
    return {
        "url": f"{backend_url}/webhook",
        "headers": {"Authorization": f"Basic {credentials}"},
        "is_active": True,
        "send_payload": True,
        "send_for_all_actions": False,
        "actions": sorted(WEBHOOK_ACTIONS),
    }


def _point_webhook(studio: Studio, backend_url: str, former_url: str | None, secret: str) -> bool:
    """Replace our webhook, as Label Studio gives it neither a new address nor the password.

    Returns whether Label Studio took the address.
    """
    try:
        with explained(studio.url):
            for webhook in our_webhooks(studio, backend_url, former_url):
                studio.api.webhooks.delete(webhook.id)
            studio.api.webhooks.create(project=studio.project, **_webhook(backend_url, secret))
    except StudioError as error:
        if "valid URL" not in str(error):
            raise
        return False
    return True


def our_backends(studio: Studio) -> list[Any]:
    """Our ML backends. Listing them makes Label Studio check each, so their states are current."""
    with explained(studio.url):
        backends = studio.api.ml.list(project=studio.project)
    return [backend for backend in backends if backend.title == MODEL_VERSION]


def our_webhooks(studio: Studio, *backend_urls: str | None) -> list[Any]:
    addresses = {f"{url}/webhook" for url in backend_urls}
    with explained(studio.url):
        webhooks = studio.api.webhooks.list(project=str(studio.project))
    return [webhook for webhook in webhooks if webhook.url in addresses]
