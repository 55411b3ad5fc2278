"""Sets up the embedded Label Studio's project. Doing so again changes nothing."""

from collections.abc import Sequence
from pathlib import Path

from backend.store.facts import Link
from backend.store.schema import Schema
from backend.studio.click_tool import add_click_tool
from backend.studio.client import Studio, explained, open_api
from backend.studio.interface import new_config, with_labels
from backend.studio.sync import sync_schema
from backend.workspace import Workspace
from labelstudio_config import FOLDER


def open_embedded_project(workspace: Workspace, url: str, labels: Sequence[str]) -> Studio:
    """Make the workspace's project if there is none, and add any of `labels` that it lacks."""
    token = workspace.secrets().studio_token
    with workspace.store() as store, explained(url):
        link = store.get(Link)
        if link.project is None:
            link.project = (
                open_api(url, token)
                .projects.create(
                    title="/".join(Path(link.image_folder or "").parts[-2:]).rjust(3, "/")[-50:],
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
        add_click_tool(store, studio)
        sync_schema(store, studio)
        _allow_serving(studio, workspace.served_images)
    return studio


def _add_labels(studio: Studio, schema: Schema, labels: Sequence[str]) -> None:
    """Add the labels that the project has never had. Removed and renamed ones are not re-added."""
    if missing := [name for name in labels if name not in schema.class_numbers()]:
        config = studio.api.projects.get(studio.project).label_config or ""
        extended = with_labels(config, schema.labels[0].control, missing)
        studio.api.projects.update(studio.project, label_config=extended)


def _allow_serving(studio: Studio, folder: Path) -> None:
    """Add a local storage, without which Label Studio serves no file. It imports no tasks."""
    storages = studio.api.import_storage.local
    if not any(storage.path == str(folder) for storage in storages.list(project=studio.project)):
        storages.create(
            project=studio.project,
            path=str(folder),
            title="Image folder (ubt adds its files by itself)",
            use_blob_urls=True,
            regex_filter="^$",
        )
