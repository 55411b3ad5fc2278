"""Starts Label Studio, the backend and the worker, keeps them running, and stops them in order."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from backend.backups import back_up
from backend.processes import Child
from backend.store.facts import Activity, Link, Problems
from backend.studio import embedded
from backend.studio.client import Studio
from backend.studio.folder import add_tasks, adopt_folder, check_folder
from backend.studio.interface import new_config
from backend.studio.project import attach_backend, open_embedded_project
from backend.studio.sync import sync
from backend.web.app import serve_in_background
from backend.workspace import Workspace
from ubt_core import hub
from ubt_core.data.images import find_images
from ubt_core.errors import UserError
from ubt_core.progress import Progress, stage

LOOPBACK = "127.0.0.1"
FIRST_INTAKE_SECONDS = 30
"""How long `up` checks images before it opens. The worker takes in the rest."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    workspace: Workspace
    studio: Studio
    children: Sequence[Child]

    def supervise(self) -> None:
        """Restart whatever dies, until interrupted."""
        while True:
            time.sleep(2)
            for child in self.children:
                if not child.is_alive:
                    log.warning("%s stopped, and is being started again.", child.name)
                    child.start()
                    time.sleep(5)


@contextmanager
def embedded_service(
    root: Path, images: Path, labels: Sequence[str], port: int, studio_port: int, progress: Progress
) -> Iterator[Service]:
    """Run everything on a folder of images. Mistakes are caught before anything slow begins."""
    find_images(images)
    new_config(labels)
    if not labels and not _has_project(Workspace(root)):
        raise UserError("Name the classes to label, as in --labels pear,leaf.")
    workspace = Workspace.create(root)
    with ExitStack() as stack:
        stack.enter_context(workspace.claimed())
        store = stack.enter_context(workspace.store())
        listener = stack.enter_context(_listen(LOOPBACK, port, "--port"))
        _listen(LOOPBACK, studio_port, "--studio-port").close()
        adopt_folder(store, images.resolve())
        store.put(Activity())
        store.put(Problems())
        _download_weights(progress)
        with stage("Installing Label Studio", progress):
            python = embedded.install()
        server = stack.enter_context(embedded.studio_process(workspace, python, studio_port))
        serve_in_background(workspace, listener)

        deadline = time.monotonic() + FIRST_INTAKE_SECONDS
        with stage("Checking images", progress):
            for share in check_folder(workspace, store, images.resolve()):
                progress("Checking images", share)
                if time.monotonic() > deadline:
                    break
        studio_url, backend_url = (f"http://{LOOPBACK}:{number}" for number in (studio_port, port))
        with stage("Starting Label Studio", progress):
            embedded.wait_until_healthy(server, studio_url)
        with stage("Setting up the project", progress):
            studio = open_embedded_project(workspace, studio_url, labels)
            attach_backend(studio, backend_url, workspace.secrets().backend_secret)
            for share in add_tasks(workspace, store, studio):
                progress("Setting up the project", share)
            sync(workspace, studio)
        with store.editing(Link) as link:
            link.studio_url, link.backend_url = studio_url, backend_url
        worker = stack.enter_context(_worker(workspace, studio))
        yield Service(workspace, studio, [server, worker])


def _has_project(workspace: Workspace) -> bool:
    if not workspace.exists:
        return False
    with workspace.store() as store:
        return store.get(Link).project is not None


def _download_weights(progress: Progress) -> None:
    with stage("Fetching pretrained weights", progress):
        for model in (hub.TRANSFORMER, hub.CNN):
            hub.model_folder(model)


@contextmanager
def _worker(workspace: Workspace, studio: Studio) -> Iterator[Child]:
    """The worker, and after it a last sync, so that a stopped workspace holds every label."""
    command = [sys.executable, "-P", "-m", "backend.worker", str(workspace.root)]
    # A thread that spins while it waits would take the core that the annotator's browser needs.
    environment = {"GOMP_SPINCOUNT": "10000"} | dict(os.environ)
    try:
        with Child("The worker", command, environment) as worker:
            yield worker
    finally:
        try:
            sync(workspace, studio)
        except UserError as error:
            log.warning("The last sync failed, and the next start will catch up. %s", error)
        back_up(workspace)


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise UserError(
            f"Port {port} is not free ({os.strerror(error.errno or 0)}). "
            f"Choose another with {option}."
        ) from None
