"""Sets a project up to work with the backend. Doing so again changes nothing."""

import base64
from collections.abc import Sequence
from pathlib import Path

from backend.store.facts import Link, Schema
from backend.studio.client import Studio, explained, open_api
from backend.studio.interface import new_config, with_labels
from backend.studio.regions import MODEL_VERSION
from backend.studio.sync import sync_schema
from backend.workspace import Workspace
from labelstudio_config import FOLDER

BACKEND_USER = "label-studio"


def open_embedded_project(workspace: Workspace, url: str, labels: Sequence[str]) -> Studio:
    """Make the workspace's project if there is none, and add any of `labels` that it lacks."""
    token = workspace.secrets().studio_token
    with workspace.store() as store, explained(url):
        link = store.get(Link)
        if link.project is None:
            link.project = (
                open_api(url, token)
                .projects.create(
                    title=f"{Path(link.image_folder or '').name[:40]} (boxes)",
                    label_config=new_config(labels),
                    expert_instruction=(FOLDER / "instructions.html").read_text(),
                )
                .id
            )
        assert link.project is not None
        studio = Studio(url, token, link.project)
        store.put(link)
        sync_schema(store, studio)
        _add_labels(studio, store.get(Schema), labels)
        sync_schema(store, studio)
        _allow_serving(studio, workspace.served_images)
    return studio


def attach_backend(studio: Studio, backend_url: str, secret: str) -> None:
    """Connect the backend and its webhook, and have the queue follow our scores."""
    api, project = studio.api, studio.project
    connection = {"url": backend_url, "project": project, "title": MODEL_VERSION}
    connection |= {"auth_method": "BASIC_AUTH", "basic_auth_user": BACKEND_USER}
    with explained(studio.url):
        ours = [ml for ml in api.ml.list(project=project) if ml.title == MODEL_VERSION]
        if ours:
            api.ml.update(ours[0].id, **connection, basic_auth_pass=secret)
        else:
            api.ml.create(**connection, basic_auth_pass=secret)

        # A webhook does not follow its backend to a new address, nor get its password.
        credentials = base64.b64encode(f"{BACKEND_USER}:{secret}".encode()).decode()
        addresses = {f"{url}/webhook" for url in (backend_url, *(ml.url for ml in ours))}
        for webhook in api.webhooks.list(project=str(project)):
            if webhook.url in addresses:
                api.webhooks.update(
                    webhook.id,
                    url=f"{backend_url}/webhook",
                    headers={"Authorization": f"Basic {credentials}"},
                    is_active=True,
                    send_payload=False,
                    send_for_all_actions=True,
                )
        api.projects.update(
            project,
            sampling="Uncertainty sampling",
            model_version=MODEL_VERSION,
            show_collab_predictions=True,
        )


def _add_labels(studio: Studio, schema: Schema, labels: Sequence[str]) -> None:
    present = {name for label in schema.labels for name in (label.name, label.alias)}
    if missing := [name for name in labels if name not in present]:
        config = studio.api.projects.get(studio.project).label_config or ""
        extended = with_labels(config, schema.labels[0].control, missing)
        studio.api.projects.update(studio.project, label_config=extended)


def _allow_serving(studio: Studio, folder: Path) -> None:
    """Label Studio serves a file only if a storage covers it. We make the tasks ourselves."""
    storages = studio.api.import_storage.local
    if not any(storage.path == str(folder) for storage in storages.list(project=studio.project)):
        storages.create(
            project=studio.project,
            path=str(folder),
            title="Image folder (ubt adds its files by itself)",
            use_blob_urls=True,
            regex_filter="^$",
        )
