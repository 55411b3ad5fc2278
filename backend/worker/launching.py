"""Rounds that a launcher such as torchrun runs. It and the worker share nothing but a folder."""

import os
import pickle
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from backend.utils.processes import Child
from backend.workspace import Workspace
from backend.workspace.choices import launcher_command
from ubt_core.data.pool import Pool
from ubt_core.data.tiling import Tiling
from ubt_core.errors import ImageError
from ubt_core.modeling.model import Model
from ubt_core.training.learner import History, Learner, Verdict
from ubt_core.training.recipe import Length, Recipe
from ubt_core.training.trainer import Clock
from ubt_core.utils.files import remove, staged

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Assignment:
    detector: str
    settings: dict[str, Any]
    cache: Path
    recipe: Recipe
    history: History
    tiling: Tiling
    pool: Pool
    length: Length
    most_augmented: int | None


@dataclass(frozen=True)
class Exchange:
    """The folder that both sides use.

    It holds pickles, which is safe because only the owner can enter a workspace.
    """

    folder: Path

    @property
    def start(self) -> Path:
        return self.folder / "start"

    @property
    def end(self) -> Path:
        return self.folder / "end"

    def write(self, note: str, content: object) -> None:
        with staged(self.folder / note) as draft:
            draft.write_bytes(pickle.dumps(content))

    def read(self, note: str) -> Any:
        """None until it is written."""
        with suppress(FileNotFoundError):
            return pickle.loads((self.folder / note).read_bytes())


class Launcher:
    """Runs a learner's rounds. If a process dies, the round is refused and the model stays."""

    def __init__(self, learner: Learner, command: str, workspace: Workspace) -> None:
        self._learner, self._workspace = learner, workspace
        self._command = [*launcher_command(command), "-m", "backend.worker.launched"]

    def round(
        self, pool: Pool, length: Length, most_augmented: int | None, clock: Clock
    ) -> Generator[tuple[str, float], None, Verdict]:
        """As `Learner.round`. The launched processes keep time by their own clocks."""
        learner = self._learner
        cache, log = self._workspace.features, self._workspace.logs / "launcher.log"
        exchange = Exchange(self._workspace.root / "launch")
        remove(exchange.folder)
        exchange.folder.mkdir()
        try:
            name, settings = learner.detector.name, learner.detector.save(exchange.folder)
            work = learner.recipe, learner.history, learner.tiling, pool, length, most_augmented
            exchange.write("assignment", Assignment(name, settings, cache, *work))
            if learner.model:
                learner.save(exchange.start)
            with Child("The launcher", [*self._command, exchange.folder], os.environ, log) as child:
                while child.is_alive:
                    yield exchange.read("progress") or ("Starting the launcher", 0.0)
                    time.sleep(POLL_SECONDS)
            if broken := exchange.read("broken image"):
                raise ImageError(*broken)
            if not (outcome := exchange.read("outcome")):
                return Verdict(f"a launched process failed; see {log}")
            verdict, learner.history = outcome
            if not verdict.refusal:
                model = replace(Model.load(exchange.end, cache), detector=learner.detector)
                learner.adopt(model, exchange.end)
            return verdict
        finally:
            remove(exchange.folder)
