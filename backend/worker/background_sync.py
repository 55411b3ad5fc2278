"""What the worker does beside training: syncing, backups and watching the image folder."""

import logging
import math
import time
from contextlib import suppress
from pathlib import Path

from backend.labels.backups import back_up
from backend.monitoring.reporting import Reporter
from backend.store.facts import Link
from backend.studio.attachment import keep_attached
from backend.studio.client import Studio
from backend.studio.folder import add_tasks, check_folder
from backend.studio.reserve import fill_reserve
from backend.studio.sync import sync
from backend.utils.errors import MENDABLE
from backend.workspace import Workspace

POLL_SECONDS = 5
PERIODIC_SECONDS = 600
FOLDER_SECONDS = 10
RESERVE_SECONDS = 3
SETTINGS_SECONDS = 30

log = logging.getLogger(__name__)


class BackgroundSync:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._store = workspace.store()
        self._studio = Studio.of(workspace)
        self._reporter = Reporter(self._store)
        self._next_backup = time.monotonic() + PERIODIC_SECONDS
        self._next_settings_check = time.monotonic() + SETTINGS_SECONDS
        self._next_full_sync = time.monotonic() + 2 * SETTINGS_SECONDS

    def follow_studio(self) -> None:
        """Sync after each webhook, and also every few seconds, as webhooks get lost."""
        next_poll = 0.0
        while True:
            time.sleep(0.1)
            if self._workspace.requests.take("sync") or time.monotonic() > next_poll:
                with self._reporter.surviving("sync"):
                    sync(self._workspace, self._studio)
                    self._run_periodic_jobs()
                    next_poll = time.monotonic() + POLL_SECONDS

    def follow_folder(self) -> None:
        """Watch the folder for new and changed files, less often if a scan is slow."""
        folder = self._store.get(Link).image_folder
        while folder:
            started = time.thread_time()
            with self._reporter.surviving("images"):
                for batch, _ in enumerate(check_folder(self._workspace, self._store, Path(folder))):
                    if batch % 10 == 9:
                        self._add_tasks()
                self._add_tasks()
            time.sleep(min(max(FOLDER_SECONDS, 50 * (time.thread_time() - started)), 300))

    def keep_a_reserve(self) -> None:
        while not self._store.get(Link).image_folder:
            with suppress(*MENDABLE):  # the sync reports an outage
                fill_reserve(self._store, self._studio)
            time.sleep(RESERVE_SECONDS)

    def _run_periodic_jobs(self) -> None:
        if time.monotonic() > self._next_backup:
            back_up(self._workspace)
            self._store.history.prune()
            if self._store.images.retry_downloads():
                self._store.note_change()
            self._next_backup = time.monotonic() + PERIODIC_SECONDS
        if (started := time.monotonic()) > self._next_full_sync:
            sync(self._workspace, self._studio, full=True)
            took = time.monotonic() - started
            self._next_full_sync = started + max(PERIODIC_SECONDS, 50 * took)
        asked = self._workspace.requests.take("settings")
        if asked or time.monotonic() > self._next_settings_check:
            secret = self._workspace.secrets().backend_secret
            if mended := keep_attached(self._store, self._studio, secret):
                log.warning("Put back in the project: %s.", ", ".join(mended))
            self._next_settings_check = time.monotonic() + SETTINGS_SECONDS

    def _add_tasks(self) -> None:
        for _ in add_tasks(self._workspace, self._store, self._studio, seconds=math.inf):
            pass
