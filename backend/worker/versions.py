"""Saved models: one immutable folder a version."""

import shutil
from pathlib import Path

from ubt_core.files import staged
from ubt_core.learner import Learner

KEPT = 10


class Versions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, version: int) -> Path:
        return self._folder / f"{version:06d}"

    def newest_first(self) -> list[int]:
        return sorted((int(path.name) for path in self._folder.glob("[0-9]*")), reverse=True)

    def save(self, version: int, learner: Learner) -> None:
        with staged(self.path(version)) as draft:
            learner.save(draft)
        for old in self.newest_first()[KEPT:]:
            shutil.rmtree(self.path(old))
