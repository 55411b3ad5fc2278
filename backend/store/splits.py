"""The split (train, val or test) that each image was assigned to, by digest."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from typing import TYPE_CHECKING

from backend.store.facts import Fact

if TYPE_CHECKING:
    from ubt_core.data.splits import Side


class SplitShares(Fact):
    val: float = 0.2
    test: float = 0.0


class Splits:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def imported(self) -> dict[str, Side]:
        return dict(self._db.execute("SELECT digest, side FROM imported_sides"))

    def keep_imported(self, sides: Mapping[str, Side]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO imported_sides VALUES (?, ?)", sides.items())

    def forget_imported_training(self) -> None:
        self._db.execute("DELETE FROM imported_sides WHERE side = 'train'")

    def drawn(self) -> dict[str, Side]:
        return dict(self._db.execute("SELECT digest, side FROM sides"))

    def keep_drawn(self, sides: Mapping[str, Side]) -> None:
        """Replace all the stored assignments that exports have made."""
        self._db.execute("DELETE FROM sides")
        self._db.executemany("INSERT INTO sides VALUES (?, ?)", sides.items())
