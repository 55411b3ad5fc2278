"""The two ways to start: `up` on a folder of images, and `connect` to a team's project."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from backend.labels.restoring import restore_deleted_project
from backend.service.supervisor import LOOPBACK, Service, listen, reachable
from backend.store.facts import Fact, Link, Setup
from backend.store.schema import Schema
from backend.studio import embedded
from backend.studio.click_tool import add_click_tool, offers_click_tool
from backend.studio.client import Studio, explained
from backend.studio.folder import Intake, add_tasks, adopt_folder, check_folder
from backend.studio.imports import keep_splits, label_open_tasks, new_labels
from backend.studio.interface import new_config
from backend.studio.project import open_embedded_project
from backend.studio.sync import sync, sync_schema
from backend.workspace import Workspace
from backend.workspace.choices import Choices
from backend.workspace.versions import Versions
from ubt_core.data.formats import import_labels, require_annotations
from ubt_core.data.images import find_media
from ubt_core.errors import UserError
from ubt_core.modeling.model_card import read_card
from ubt_core.progress import Progress, stage
from ubt_core.structures.targets import Example

FIRST_INTAKE_SECONDS = 30
"""How long `up` checks images before it opens Label Studio. The worker checks the rest."""


@dataclass(frozen=True)
class Inputs:
    images: Path
    labels: Sequence[str] = ()
    annotations: Path | None = None
    model: Path | None = None
    frame_rate: float | None = None
    ignore_splits: bool = False


@contextmanager
def up(
    root: Path,
    inputs: Inputs,
    choices: Choices,
    host: str,
    port: int,
    studio_port: int,
    progress: Progress,
) -> Iterator[Service]:
    """Start the service on a folder of images. The inputs are checked before any slow step."""
    find_media(inputs.images)
    new_config(inputs.labels)
    if inputs.annotations:
        require_annotations(inputs.annotations)
    link, known = _stored(root, Link), read_card(inputs.model).classes if inputs.model else []
    if link.project is not None and not link.image_folder:
        raise UserError(
            f"{root} belongs to {link.studio_url}. Use `ubt connect`, or another --workspace."
        )
    if link.project is None and not (inputs.labels or inputs.annotations or known):
        raise UserError("Name the classes to label, as in --labels pear,leaf.")
    setup = _with_model(root, choices, inputs.model).applied_to(_stored(root, Setup))
    with Service.open(Workspace.create(root), setup, host, port, progress) as service:
        workspace, store = service.workspace, service.store
        listen(host, studio_port, "--studio-port").close()
        adopt_folder(store, inputs.images.resolve())
        if inputs.frame_rate is not None:
            store.put(Intake(frame_rate=inputs.frame_rate))
        with stage("Preparing Label Studio (the first time takes minutes)", progress):
            installed = embedded.install()
        server = service.start(embedded.studio_process(workspace, installed, host, studio_port))
        _check_images(service, inputs, progress)
        classes, examples = _read_labels(service, inputs, progress)

        url = f"http://{reachable(host)}:{studio_port}"
        with stage("Starting Label Studio", progress):
            embedded.wait_until_healthy(server, url)
        with stage("Setting up the project", progress):
            names = list(dict.fromkeys([*known, *inputs.labels, *classes]))
            if plan := restore_deleted_project(workspace, url, progress):
                service.notes.append(
                    "The project had been deleted in Label Studio. It is back, with "
                    f"{plan.annotation_count:,} annotations on {len(plan.tasks):,} tasks."
                )
            studio = open_embedded_project(workspace, url, names)
            if inputs.model:
                _start_from(service, inputs.model, known)
            sync(workspace, studio)
            labels = new_labels(store, classes, examples)
            if unchanged := len(examples) - len(labels):
                service.summary += f"\nImages left as they are, as they have labels: {unchanged:,}."
            for share in add_tasks(workspace, store, studio, labels):
                progress("Setting up the project", 0.9 * share)
            for share in label_open_tasks(store, studio, labels):
                progress("Setting up the project", 0.9 + 0.1 * share)
            sync(workspace, studio)
            public = socket.gethostname() if host == "0.0.0.0" else host
            with store.editing(Link) as link:
                link.public_url = f"http://{public}:{studio_port}"
            service.attach(studio, service.local_url, f"http://{public}:{port}")
            if host not in (LOOPBACK, "localhost"):
                address = f"{store.get(Link).public_url}{studio.invitation()}"
                service.notes.append(f"Invite your team with {address}")
        yield service


@contextmanager
def connect(
    root: Path,
    studio: Studio,
    token: str,
    choices: Choices,
    host: str,
    port: int,
    backend_url: str | None,
    click_tool: bool,
    progress: Progress,
) -> Iterator[Service]:
    link, setup = _stored(root, Link), choices.applied_to(_stored(root, Setup))
    if link.image_folder or link.project not in (None, studio.project):
        raise UserError(f"{root} serves another project. Give another --workspace.")
    with explained(studio.url):
        created = str(studio.api.projects.get(studio.project).created_at)
    if link.project_created not in (None, created):
        raise UserError(f"{root} serves a project on another server. Give another --workspace.")
    workspace = Workspace.create(root)
    with Service.open(workspace, setup, host, port, progress) as service:
        sync_schema(service.store, studio)
        workspace.save_secrets(workspace.secrets().model_copy(update={"studio_token": token}))
        with service.store.editing(Link) as link:
            link.project_created, link.public_url = created, studio.url
        address = web_address(backend_url, "--backend-url") if backend_url else service.local_url
        with stage("Connecting", progress):
            changes = service.attach(studio, address, address)
        service.notes += [f"Changed the project's {change}" for change in changes]
        service.notes.append(
            "The project also gets a model, a webhook, predictions, a Review tab and a link in its "
            "instructions. `ubt disconnect` puts everything back."
        )
        if click_tool:
            add_click_tool(service.store, studio)
        elif not offers_click_tool(studio):
            service.notes.append(
                "Add --click-tool to box a missed object with one click. "
                "It changes the labelling interface."
            )
        yield service


def web_address(text: str, what: str) -> str:
    """A server's base URL. A project's path, as pasted from the browser, is removed."""
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UserError(f"{what} must be an address such as http://localhost:8080, not {text!r}.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.partition('/projects')[0].rstrip('/')}"


def _stored[F: Fact](root: Path, fact: type[F]) -> F:
    if not (workspace := Workspace(root)).exists:
        return fact()
    with workspace.store() as store:
        return store.get(fact)


def _with_model(root: Path, choices: Choices, model: Path | None) -> Choices:
    """A workspace that starts from a model uses that model's detector."""
    if not model or any(Workspace(root).models.glob("[0-9]*")):
        return choices
    detector = read_card(model).detector
    if choices.detector not in (None, detector):
        raise UserError(f"{model} is a {detector} model. Leave out --detector or --model.")
    return replace(choices, detector=detector)


def _check_images(service: Service, inputs: Inputs, progress: Progress) -> None:
    """Check images until the deadline, or check all of them if labels are to be imported."""
    deadline = time.monotonic() + FIRST_INTAKE_SECONDS
    with stage("Checking images", progress):
        for share in check_folder(service.workspace, service.store, inputs.images.resolve()):
            progress("Checking images", share)
            if time.monotonic() > deadline and not inputs.annotations:
                return
    if service.store.images.in_folder():
        return
    for name, reason in service.store.images.problems().items():
        raise UserError(f"None of the images in {inputs.images} can be read. {name}: {reason}.")
    raise UserError(f"{inputs.images} holds only videos. Give a --frame-rate above 0.")


def _read_labels(
    service: Service, inputs: Inputs, progress: Progress
) -> tuple[list[str], list[Example]]:
    """Read the labels to import.

    Their splits are stored before any task exists, so that no test image is trained on.
    """
    if not inputs.annotations:
        return [], []
    with stage("Reading labels", progress):
        imported = import_labels(
            inputs.annotations, service.store.images.in_folder(), inputs.labels
        )
    service.summary = imported.summary()
    if imported.splits and not inputs.ignore_splits:
        keep_splits(service.store, imported.splits)
        if set(imported.splits.values()) != {"train"}:
            service.summary += "\nThe val and test images are held out, and never trained on."
    return imported.classes, imported.examples


def _start_from(service: Service, model: Path, classes: list[str]) -> None:
    versions = Versions(service.workspace, service.store)
    if versions.newest_first():
        service.notes.append("This workspace has models of its own, so --model was not used.")
    elif service.store.get(Schema).class_names[: len(classes)] != classes:
        raise UserError(f"This project has other classes than {model}. Give a new --workspace.")
    else:
        versions.start_from(model)
