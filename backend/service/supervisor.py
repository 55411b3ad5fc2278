"""Runs the backend and the worker, on the embedded Label Studio or on a team's own."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from backend.labels.backups import back_up
from backend.monitoring.reporting import Reporter
from backend.store.database import Store
from backend.store.facts import Activity, Link, Problems, Setup
from backend.studio.attachment import attach_backend
from backend.studio.client import Studio
from backend.studio.sync import sync
from backend.utils.processes import Child
from backend.web.app import serve_in_background
from backend.workspace import Workspace
from ubt_core.errors import UserError
from ubt_core.modeling.registry import fetch_weights
from ubt_core.progress import Progress, stage

LOOPBACK = "127.0.0.1"
STEADY_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass
class Service:
    """The running service. On exit, it stops what it started, in reverse order."""

    workspace: Workspace
    store: Store
    local_url: str
    _stack: ExitStack
    _children: list[Child] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    summary: str = ""
    """The summary of the labels that were imported at this start."""

    @classmethod
    @contextmanager
    def open(
        cls, workspace: Workspace, setup: Setup, host: str, port: int, progress: Progress
    ) -> Iterator["Service"]:
        """Claim the workspace and start the web server."""
        with ExitStack() as stack:
            stack.enter_context(workspace.claimed())
            store = stack.enter_context(workspace.store())
            listener = stack.enter_context(listen(host, port, "--port"))
            workspace.remove_leftovers()
            store.put(Activity())
            store.put(Problems())
            store.images.retry_downloads()
            with stage("Preparing the pretrained weights", progress):
                fetch_weights(setup.detector, setup.detector_options)
            store.put(setup)
            serve_in_background(workspace, listener)
            yield cls(workspace, store, f"http://{reachable(host)}:{port}", stack)

    def start(self, child: Child) -> Child:
        self._children.append(self._stack.enter_context(child))
        return child

    def attach(self, studio: Studio, backend_url: str, page_url: str) -> list[str]:
        """Attach to the project and start the worker. Returns the settings that changed."""
        secret = self.workspace.secrets().backend_secret
        page_url = _public_address("UBT_PUBLIC_PAGE_URL") or page_url
        public_url = _public_address("UBT_PUBLIC_STUDIO_URL")
        changes = attach_backend(self.store, studio, backend_url, page_url, secret)
        with self.store.editing(Link) as link:
            link.studio_url, link.project = studio.url, studio.project
            link.public_url = public_url or link.public_url
            link.backend_url, link.local_url, link.page_url = backend_url, self.local_url, page_url
        self._stack.callback(self._sync_one_last_time)
        command = [sys.executable, "-P", "-m", "backend.worker", str(self.workspace.root)]
        self.start(Child("The worker", command, os.environ))
        return changes

    def supervise(self) -> None:
        """Restart any child that exits, until interrupted. Repeated exits lengthen the delay."""
        deaths, last_death, reporter = 0, 0.0, Reporter(self.store)
        while True:
            time.sleep(min(2**deaths, 30))
            for child in self._children:
                if not child.is_alive:
                    deaths, last_death = deaths + 1, time.monotonic()
                    log.warning("%s stopped, and is being started again.", child.name)
                    if deaths >= 3:
                        place = child.log or "the terminal that runs ubt"
                        message = f"{child.name} keeps stopping. The reason is in {place}."
                        reporter.problem("processes", message)
                    child.start()
            if deaths and time.monotonic() - last_death > STEADY_SECONDS:
                deaths = 0
                reporter.problem("processes", None)

    def _sync_one_last_time(self) -> None:
        try:
            sync(self.workspace, Studio.of(self.workspace))
        except UserError as error:
            log.warning("The last sync failed, and the next start will catch up. %s", error)
        back_up(self.workspace)


def _public_address(variable: str) -> str | None:
    """The address that browsers must use, if a container or a proxy changes it."""
    address = os.environ.get(variable, "").rstrip("/")
    if address and not address.startswith(("http://", "https://")):
        raise UserError(f"{variable} must start with http:// or https://, and is {address!r}.")
    return address or None


def listen(host: str, port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise UserError(
            f"Cannot use port {port} on {host} ({reason}). Choose another with {option}."
        ) from None


def reachable(host: str) -> str:
    """The address at which this machine calls a server that listens on `host`."""
    return LOOPBACK if host == "0.0.0.0" else host
