"""The folder that holds all of one project's state."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from backend.store.database import Store
from backend.workspace.requests import Requests
from ubt_core.errors import UserError
from ubt_core.utils.files import OUTPUT_MARKER, remove, staged

LOGIN = "admin@localhost"


class Secrets(BaseModel):
    password: str = Field(default_factory=lambda: secrets.token_hex(10))
    """Signs `LOGIN` in to the embedded Label Studio and to the status page."""
    studio_token: str = Field(default_factory=lambda: secrets.token_hex(20))
    backend_secret: str = Field(default_factory=lambda: secrets.token_hex(20))
    """The password with which Label Studio calls the backend."""
    session_key: str = Field(default_factory=lambda: secrets.token_hex(32))


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.database = self.root / "store.sqlite3"
        self.features = self.root / "features"
        self.models = self.root / "models"
        self.downloads = self.root / "downloads"
        self.backups = self.root / "backups"
        self.logs = self.root / "logs"
        self.heartbeat = self.root / "heartbeat"
        self.studio_data = self.root / "studio/data"
        self.document_root = self.root / "studio/files"
        self.served_images = self.document_root / "images"
        self.requests = Requests(self.root / "requests")
        self._secrets = self.root / "secrets.json"
        self._lock = FileLock(self.root / "running.lock")

    @classmethod
    def create(cls, root: Path) -> Workspace:
        """Open the workspace, making it if the folder is new or empty."""
        workspace = cls(root)
        marker = workspace.root / OUTPUT_MARKER
        if root.is_file() or (root.is_dir() and any(root.iterdir()) and not marker.exists()):
            raise UserError(f"{root} holds other files. Give --workspace a new or empty folder.")
        workspace.root.mkdir(parents=True, exist_ok=True)
        workspace.root.chmod(0o700)
        marker.touch()
        workspace.requests.create()
        for folder in (workspace.logs, workspace.served_images):
            folder.mkdir(parents=True, exist_ok=True)
        workspace.store().close()
        if not workspace.exists:
            workspace.save_secrets(Secrets())
        return workspace

    @classmethod
    def open(cls, root: Path) -> Workspace:
        workspace = cls(root)
        if not workspace.exists:
            raise UserError(
                f"There is no workspace at {root}. Start one with `ubt up`, or name yours with "
                "--workspace."
            )
        return workspace

    @property
    def exists(self) -> bool:
        return self._secrets.exists()

    def store(self) -> Store:
        """A new connection, for use by one thread."""
        return Store(self.database)

    def secrets(self) -> Secrets:
        return Secrets.model_validate_json(self._secrets.read_bytes())

    def save_secrets(self, values: Secrets) -> None:
        with staged(self._secrets) as draft:
            draft.touch(mode=0o600)
            draft.write_text(values.model_dump_json(indent=2))

    def remove_leftovers(self) -> None:
        """Delete what a killed process had half written."""
        for folder in (self.root, self.features, self.models, self.backups):
            for path in folder.glob(".*.partial"):
                remove(path)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the workspace's lock, so that no second service can start on it."""
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            raise UserError(
                f"ubt is already running on {self.root}. Stop it, or give another --workspace."
            ) from None
        try:
            self.heartbeat.unlink(missing_ok=True)
            yield
        finally:
            self._lock.release()

    @property
    def is_running(self) -> bool:
        try:
            with FileLock(self._lock.lock_file, timeout=0.05):
                return False
        except Timeout:
            return True
