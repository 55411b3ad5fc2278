"""How the service tells people what it is doing, and what is in its way."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backend.monitoring.health import lack_of_room
from backend.store.database import Store
from backend.store.facts import Activity, Part, Problems
from backend.utils.errors import MENDABLE
from ubt_core.errors import ImageError, describe

IDLE = "Idle"
RETRY_SECONDS = 3.0

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._stage = ""
        self._began = self._reported = 0.0
        self._logged: dict[Part, str | None] = {}

    def activity(self, stage: str, share: float | None = None) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began = stage, now
        elif share is None or now - self._reported < 0.5:
            return
        self._reported = now
        left = (now - self._began) * (1 - share) / share if share and now > self._began else None
        left = left and round(left)  # under a second is not worth telling
        self._store.put(Activity(stage=stage, share=share, seconds_left=left))

    def problem(self, part: Part, message: str | None) -> None:
        if message and self._logged.get(part) != message:
            log.warning(message)
        self._logged[part] = message
        with suppress(sqlite3.OperationalError):  # on a full disk, the next call tries again
            if self._store.get(Problems).by_part.get(part) != message:
                with self._store.editing(Problems) as problems:
                    problems.note(part, message)

    @contextmanager
    def surviving(self, part: Part) -> Iterator[None]:
        """Report an error that a user can fix and wait briefly, instead of crashing."""
        try:
            yield
        except Exception as error:
            if isinstance(error, ImageError) and part == "publishing":
                raise  # the worker then leaves the image out
            # Torch and safetensors raise errors of their own on a full disk.
            if not isinstance(error, MENDABLE) and not lack_of_room(self._store.folder):
                raise
            self.problem(part, describe(error))
            time.sleep(RETRY_SECONDS)
        else:
            self.problem(part, None)
