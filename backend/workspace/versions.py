"""Saved models, one immutable folder a version, and the choice of which one is served."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from backend.store.database import Store
from backend.store.facts import Controls
from backend.store.learning import Round, Served
from backend.workspace import Workspace
from ubt_core.errors import UserError
from ubt_core.modeling.model_card import TRAINING_FILE
from ubt_core.utils.files import staged

RECENT = 5
TRAINABLE = 2
"""How many versions keep their student and optimiser, which take most of the space."""


class Versions:
    def __init__(self, workspace: Workspace, store: Store) -> None:
        self._folder = workspace.models
        self._store = store

    def path(self, version: int) -> Path:
        return self._folder / f"{version:06d}"

    def newest_first(self) -> list[int]:
        return sorted((int(path.name) for path in self._folder.glob("[0-9]*")), reverse=True)

    def served_path(self) -> Path:
        version = self._store.get(Controls).held_version or self._store.get(Served).version
        if not version:
            raise UserError("This workspace has no model yet. Label a few images first.")
        return self.path(version)

    def next_number(self) -> int:
        last = self._store.last_round()
        return 1 + max([last.number if last else 0, *self.newest_first()])

    def save(self, version: int, write: Callable[[Path], object]) -> None:
        """Add a version and thin out the older ones, keeping fewer the older they are."""
        with staged(self.path(version)) as draft:
            write(draft)
        for old in self.newest_first()[TRAINABLE:]:
            (self.path(old) / TRAINING_FILE).unlink(missing_ok=True)
        held = self._store.get(Controls).held_version
        for old in self.newest_first()[RECENT:]:
            if old != held and version - old > 4 * (old & -old):
                shutil.rmtree(self.path(old))

    def start_from(self, model: Path) -> None:
        """Make another project's model the first version."""
        number = self.next_number()
        self.save(number, lambda draft: shutil.copytree(model, draft))
        self._store.add_round(Round(number=number, finished_at=time.time(), labels_seen=0))
        self._store.put(Served(version=number, generation=self._store.get(Served).generation + 1))

    def hold(self, version: int | None) -> int:
        """Serve this version, or else the one before the present one, until it is released."""
        saved = self.newest_first()
        with self._store.editing(Controls) as controls:
            present = controls.held_version or self._store.get(Served).version or 0
            version = version or next((number for number in saved if number < present), None)
            if not version:
                raise UserError("There is no earlier model to go back to.")
            if version not in saved:
                listed = ", ".join(map(str, saved)) or "none"
                raise UserError(f"There is no model {version}. Saved models: {listed}.")
            controls.held_version = version
        return version

    def release(self) -> None:
        with self._store.editing(Controls) as controls:
            controls.held_version = None
