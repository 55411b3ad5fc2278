"""The `efforts` table: what people were really shown, set against what they really submitted."""

import sqlite3
from typing import NamedTuple

LONGEST_SECONDS = 300
"""An image left open longer than this was a break, and counts as this long."""


class Effort(NamedTuple):
    """Boxes and seconds, of one image or summed over `images`.

    Attributes:
        shown: Pre-filled boxes.
        kept: Those that were submitted with their class, and at most moved a little.
        adjusted: Those of the kept boxes that were moved or resized.
        submitted: All the boxes of the label.
        clicked: Those of the submitted boxes that the click tool made.
    """

    shown: int
    kept: int
    adjusted: int
    submitted: int
    seconds: float
    clicked: int = 0
    images: int = 1

    @property
    def drawn(self) -> int:
        """Boxes drawn by hand. A pre-filled box that was given another class counts as one."""
        return self.submitted - self.kept - self.clicked

    @property
    def edits_saved(self) -> float | None:
        return self._edits_saved(loose=0)

    @property
    def strict_edits_saved(self) -> float | None:
        return self._edits_saved(loose=self.adjusted)

    def _edits_saved(self, loose: int) -> float | None:
        from ubt_core.evaluation.edits import edits_saved  # brings numpy, which few commands need

        return edits_saved(self.kept, self.shown, self.submitted, loose) if self.submitted else None

    @property
    def seconds_per_image(self) -> float | None:
        return self.seconds / self.images if self.images else None

    @property
    def seconds_per_box(self) -> float | None:
        """Compare by this, as the queue's images hold fewer objects than the held-out ones."""
        return self.seconds / self.submitted if self.submitted else None

    @classmethod
    def total(cls, parts: "list[Effort]") -> "Effort":
        return cls(*map(sum, zip(cls(0, 0, 0, 0, 0, 0, 0), *parts, strict=True)))


SUMS = "sum(shown), sum(kept), sum(adjusted), sum(submitted), sum(seconds), sum(clicked), count(*)"


class Efforts:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def put(self, task_id: int, effort: Effort) -> None:
        self._db.execute(
            """INSERT INTO efforts
               SELECT NULL, id, held_out, ?2, ?3, ?4, ?5, ?6, ?7 FROM tasks WHERE id = ?1
               ON CONFLICT (task) DO UPDATE
               SET (shown, kept, adjusted, submitted, seconds, clicked) =
                 (?2, ?3, ?4, ?5, ?6, ?7)""",
            [task_id, *effort[:4], min(effort.seconds, LONGEST_SECONDS), effort.clicked],
        )

    def delete(self, task_id: int) -> None:
        self._db.execute("DELETE FROM efforts WHERE task = ?", [task_id])

    def over_time(self, spans: int) -> list[tuple[int, Effort, bool]]:
        """Divide the job into spans.

        Each gives its last image's number and its sums, once for ordinary images and once for held-
        out ones.
        """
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
