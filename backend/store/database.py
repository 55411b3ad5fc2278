"""A connection to the store."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from backend.store.efforts import Efforts
from backend.store.facts import Fact, SyncMark
from backend.store.history import History
from backend.store.images import Images
from backend.store.learning import Round
from backend.store.splits import Splits
from backend.store.tasks import Tasks
from ubt_core.errors import UserError

if TYPE_CHECKING:
    from backend.store.finishing import Finishing
    from backend.store.overview import Overview
    from backend.store.predictions import Predictions
    from backend.store.prefills import Prefills

FORMAT_VERSION = 3
FORMATS = Path(__file__).with_name("formats")
"""`N.sql` leads from format N − 1 to N."""


class Store:
    """A connection to the store.

    A statement commits at once unless it is inside `transaction`, and reads never wait for writes.
    """

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._db.row_factory = sqlite3.Row
        try:
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
            [version] = self._db.execute("PRAGMA user_version").fetchone()
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            raise UserError(
                f"{path} is damaged. Put back a copy of it, or start a new --workspace and give "
                "`ubt restore` the newest file in this one's backups folder."
            ) from None
        if version > FORMAT_VERSION:
            raise UserError(f"{path.parent} was written by a newer ubt. Upgrade ubt to open it.")
        if version < FORMAT_VERSION:
            self._migrate(path)
        self.folder = path.parent
        self.images = Images(self._db, self.folder)
        self.tasks = Tasks(self._db, self.images)
        self.efforts = Efforts(self._db)
        self.history = History(self._db)
        self.splits = Splits(self._db)

    def _migrate(self, path: Path) -> None:
        with FileLock(path.with_suffix(".lock")):  # two processes may open it at once
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            self._db.execute("PRAGMA journal_mode = WAL")
            numbers = range(version + 1, FORMAT_VERSION + 1)
            steps = "".join((FORMATS / f"{number}.sql").read_text() for number in numbers)
            self._db.executescript(
                f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            )

    @property
    def prefills(self) -> Prefills:
        from backend.store.prefills import Prefills  # brings numpy, which `ubt status` can spare

        return Prefills(self._db)

    @property
    def predictions(self) -> Predictions:
        from backend.store.predictions import Predictions

        return Predictions(self._db)

    @property
    def finishing(self) -> Finishing:
        from backend.store.finishing import Finishing

        return Finishing(self._db)

    @property
    def overview(self) -> Overview:
        from backend.store.overview import Overview

        return Overview(self._db)

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read from one consistent state of the store, without blocking writers."""
        self._db.execute("BEGIN")
        with self._db:
            yield

    def get[F: Fact](self, kind: type[F]) -> F:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", [kind.__name__]).fetchone()
        return kind.model_validate_json(row["value"]) if row else kind()

    def put(self, fact: Fact) -> None:
        values = [type(fact).__name__, fact.model_dump_json()]
        self._db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", values)

    @contextmanager
    def editing[F: Fact](self, kind: type[F]) -> Iterator[F]:
        with self.transaction():
            fact = self.get(kind)
            yield fact
            self.put(fact)

    def note_change(self) -> None:
        """Tell the worker that the labels, classes or images have changed."""
        with self.editing(SyncMark) as mark:
            mark.revision += 1

    def add_round(self, round_: Round) -> None:
        values = round_.number, round_.labels_seen, not round_.refusal, round_.model_dump_json()
        self._db.execute("INSERT OR REPLACE INTO rounds VALUES (?, ?, ?, ?)", values)

    def round(self, number: int | None) -> Round | None:
        row = self._db.execute("SELECT value FROM rounds WHERE number = ?", [number]).fetchone()
        return Round.model_validate_json(row["value"]) if row else None

    def last_round(self) -> Round | None:
        return self.round(self._db.execute("SELECT max(number) FROM rounds").fetchone()[0])
