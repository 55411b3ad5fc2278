"""The `efforts` table: what people were really shown, set against what they really submitted."""

import sqlite3
from typing import NamedTuple

LONGEST_SECONDS = 300
"""An image left open longer than this was a break, and counts as this long."""


class Effort(NamedTuple):
    """Boxes and seconds, of one image or summed over `images`."""

    shown: int
    kept: int
    adjusted: int
    submitted: int
    seconds: float
    images: int = 1

    @property
    def edits_saved(self) -> float | None:
        return (2 * self.kept - self.shown) / self.submitted if self.submitted else None

    @property
    def strict_edits_saved(self) -> float | None:
        saved = self.edits_saved
        return None if saved is None else saved - self.adjusted / 2 / self.submitted

    @property
    def seconds_per_image(self) -> float | None:
        return self.seconds / self.images if self.images else None

    @classmethod
    def total(cls, parts: "list[Effort]") -> "Effort":
        return cls(*map(sum, zip(cls(0, 0, 0, 0, 0, 0), *parts, strict=True)))


SUMS = "sum(shown), sum(kept), sum(adjusted), sum(submitted), sum(seconds), count(*)"


class Efforts:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def put(self, task_id: int, effort: Effort) -> None:
        self._db.execute(
            """INSERT INTO efforts
               SELECT NULL, id, held_out, ?2, ?3, ?4, ?5, ?6 FROM tasks WHERE id = ?1
               ON CONFLICT (task) DO UPDATE
               SET (shown, kept, adjusted, submitted, seconds) = (?2, ?3, ?4, ?5, ?6)""",
            [task_id, *effort[:4], min(effort.seconds, LONGEST_SECONDS)],
        )

    def delete(self, task_id: int) -> None:
        self._db.execute("DELETE FROM efforts WHERE task = ?", [task_id])

    def over_time(self, spans: int) -> list[tuple[int, Effort, bool]]:
        """For each span of the job: its last image's number, and sums for each side of held-out."""
        [last] = self._db.execute("SELECT coalesce(max(number), 0) FROM efforts").fetchone()
        width = max(-(-last // spans), 5)
        sums = f"SELECT {SUMS} FROM efforts WHERE number > ? AND number <= ? AND held_out = ?"
        rows = [
            (
                min(start + width, last),
                self._db.execute(sums, [start, start + width, held]).fetchone(),
                held,
            )
            for start in range(0, last, width)
            for held in (False, True)
        ]
        return [(end, Effort(*row), held) for end, row, held in rows if row[-1]]
