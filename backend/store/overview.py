"""The queries behind the status. None of them parses an annotation."""

import sqlite3

from backend.store.learning import Round

VALIDATED = """rounds INDEXED BY validated_rounds
               WHERE promoted AND json_type(value, '$.metrics') = 'object'"""


class Overview:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def box_counts(self) -> dict[str, int]:
        """People's boxes, by the name that they carry."""
        return dict(self._db.execute("SELECT name, sum(count) FROM box_counts GROUP BY name"))

    def unreviewed_in_run(self, run: int) -> int:
        """Withheld tasks on which Label Studio has made an annotation in bulk."""
        return self._count(
            "tasks CROSS JOIN withheld_tasks ON task = id WHERE state = 'unreviewed' AND run = ?",
            run,
        )

    def with_unreadable_image(self) -> int:
        return self._count("images CROSS JOIN tasks USING (source) WHERE problem IS NOT NULL")

    def files_without_task(self, *, readable: bool) -> int:
        return self._count(
            """images WHERE NOT had_task AND stamp IS NOT NULL AND (problem IS NULL) = ?
               AND NOT EXISTS (SELECT 1 FROM tasks WHERE source = images.source)""",
            readable,
        )

    def share_of_open_through(self, task_id: int) -> float:
        through = self._count("tasks WHERE state = 'open' AND +id <= ?", task_id)
        return through / max(self._count("tasks WHERE state = 'open'"), 1)

    def validated_round(self, version: int, most_labels: int | None = None) -> Round | None:
        """The last model, up to this version, that was scored on the held-out images."""
        query = f"""SELECT value FROM {VALIDATED} AND number <= ?1
                    AND (?2 IS NULL OR labels_seen <= ?2) ORDER BY number DESC LIMIT 1"""
        row = self._db.execute(query, [version, most_labels]).fetchone()
        return Round.model_validate_json(row["value"]) if row else None

    def validated_rounds(self, labels_apart: int) -> list[Round]:
        """The last such model in each span of the label count, oldest first."""
        rows = self._db.execute(
            f"""SELECT value FROM rounds WHERE number IN
                  (SELECT max(number) FROM {VALIDATED} GROUP BY labels_seen / ?) ORDER BY number""",
            [labels_apart],
        )
        return [Round.model_validate_json(value) for [value] in rows]

    def _count(self, rows: str, *values: object) -> int:
        return self._db.execute(f"SELECT count(*) FROM {rows}", values).fetchone()[0]
