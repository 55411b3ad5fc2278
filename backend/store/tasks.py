"""The `tasks` table."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from backend.store.history import Version
from backend.store.images import Images
from backend.store.records import State, Task

UNPUBLISHED, RESERVE = 0, -1
"""Special generations, for a task with no prediction of ours and for one with an empty one."""
QUEUEABLE = "state = 'open' AND id NOT IN (SELECT task FROM withheld_tasks)"


class Summary(NamedTuple):
    """What a listing of tasks is compared with."""

    updated_at: str
    annotation_count: int | None
    data: dict[str, Any] | None
    state: State


class Tasks:
    def __init__(self, db: sqlite3.Connection, images: Images) -> None:
        self._db = db
        self._images = images

    def put(
        self,
        task_id: int,
        source: str,
        updated_at: str,
        state: State = "open",
        annotation: dict[str, Any] | None = None,
        disputed: bool = False,
        *,
        version: Version | None = None,
        data: dict[str, Any] | None = None,
        review: str | None = None,
        annotation_count: int | None = None,
    ) -> bool:
        """Store a task as Label Studio has it.

        Returns whether anything that the worker reads changed.
        """
        searched = version and version.searched
        read = {
            "source": source,
            "state": state,
            "annotation": json.dumps(annotation) if annotation else None,
            "disputed": disputed,
            "review": review,
            "searched": None if searched is None else json.dumps(searched),
            "submitted_at": version and version.submitted_at,
            "labelled_dhash": version and version.dhash,
            "shown": version and version.shown,
        }
        row = read | {"updated_at": updated_at, "annotation_count": annotation_count}
        row["data"] = json.dumps(data)
        columns, marks = ", ".join(row), ", ".join(f":{name}" for name in row)
        before = self._db.execute(f"SELECT {columns} FROM tasks WHERE id = ?", [task_id]).fetchone()
        if not before or dict(before) != row:
            self._db.execute(
                f"""INSERT INTO tasks (id, {columns}) VALUES (:id, {marks})
                    ON CONFLICT (id) DO UPDATE SET ({columns}) = ({marks})""",
                row | {"id": task_id},
            )
        if before and before["state"] == "labelled" and state == "open":
            self.set_generation(task_id, UNPUBLISHED)  # its prefill is as old as the label was
        return any(before[name] != read[name] for name in read) if before else state != "open"

    def delete(self, task_ids: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM tasks WHERE id = ?", ([id_] for id_ in task_ids))

    def hold_out(self, task_id: int) -> None:
        self._db.execute("UPDATE tasks SET held_out = 1 WHERE id = ?", [task_id])

    def set_generation(self, task_id: int, generation: int) -> None:
        self._db.execute("UPDATE tasks SET generation = ? WHERE id = ?", [generation, task_id])

    def set_review(self, task_id: int, reason: str | None) -> None:
        self._db.execute("UPDATE tasks SET review = ? WHERE id = ?", [reason, task_id])

    def in_review(self) -> list[Task]:
        return list(self._select("review IS NOT NULL ORDER BY id"))

    def with_source(self, source: str) -> list[Task]:
        return list(self._select("source = ? ORDER BY id", source))

    def head(self, generation: int, most: int) -> list[Task]:
        """The open tasks that come first in this generation of the queue."""
        first = f"""{QUEUEABLE} AND generation = ?
                   ORDER BY (SELECT max(id) FROM prefills WHERE task = tasks.id) LIMIT ?"""
        return list(self._select(first, generation, most))

    def get(self, task_id: int) -> Task | None:
        return next(self._select("id = ?", task_id), None)

    def in_state(self, state: State) -> Iterator[Task]:
        return self._select("state = ? ORDER BY id", state)

    def labelled_without_image(self, most: int = -1) -> list[Task]:
        """Those whose image nobody has tried to fetch yet, newest first."""
        condition = "state = 'labelled' AND name IS NULL ORDER BY updated_at DESC LIMIT ?"
        return list(self._select(condition, most))

    def labelled_but_unusable(self) -> list[Task]:
        return list(self._select("state = 'labelled' AND (name IS NULL OR problem IS NOT NULL)"))

    def replaced(self) -> list[Task]:
        changed = """id IN (SELECT id FROM tasks INDEXED BY labelled_by_source JOIN images
                     USING (source) WHERE state = 'labelled' AND dhash != labelled_dhash)"""
        return [task for task in self._select(changed) if task.replaced]

    def sample_open(self, most: int) -> list[Task]:
        """A random sample, which changes only as its tasks get labelled and others move up."""
        return list(self._select(f"{QUEUEABLE} AND problem IS NULL ORDER BY lot LIMIT ?", most))

    def last_label_change(self) -> int:
        return self._db.execute("SELECT coalesce(max(number), 0) FROM label_changes").fetchone()[0]

    def relabelled_since(self, change: int) -> set[int]:
        """The tasks that gained, lost or changed a label or its image after that change."""
        query = "SELECT task FROM label_changes WHERE number > ?"
        return {row["task"] for row in self._db.execute(query, [change])}

    def held_out(self) -> list[Task]:
        """Those that are labelled or waiting to be."""
        return list(self._select("held_out AND state IN ('open', 'labelled') AND problem IS NULL"))

    def open_with_prediction(self) -> int:
        query = f"SELECT count(*) FROM tasks WHERE {QUEUEABLE} AND generation != ?"
        return self._db.execute(query, [UNPUBLISHED]).fetchone()[0]

    def without_prediction(self, most: int) -> list[Task]:
        """In the sample's order, so that they are the next to get boxes."""
        condition = f"{QUEUEABLE} AND +generation = ? AND problem IS NULL ORDER BY lot LIMIT ?"
        return list(self._select(condition, UNPUBLISHED, most))

    def put_in_reserve(self, task_id: int) -> None:
        query = "UPDATE tasks SET generation = ? WHERE id = ? AND generation = ?"
        self._db.execute(query, [RESERVE, task_id, UNPUBLISHED])

    def forget_publishing(self) -> None:
        self._db.execute("UPDATE tasks SET generation = ?1 WHERE generation != ?1", [UNPUBLISHED])

    def note_lost_predictions(self, task_ids: Iterable[int]) -> bool:
        """Label Studio has no prediction for these. Returns whether we thought that any had."""
        query = f"""UPDATE tasks SET generation = ?1
                    WHERE id = ?2 AND generation != ?1 AND {QUEUEABLE}"""
        return self._db.executemany(query, ([UNPUBLISHED, id_] for id_ in task_ids)).rowcount > 0

    def count(self, state: State) -> int:
        return self._db.execute("SELECT count(*) FROM tasks WHERE state = ?", [state]).fetchone()[0]

    def counts(self) -> Counter[str]:
        return Counter(dict(self._db.execute("SELECT state, count(*) FROM tasks GROUP BY state")))

    def ids(self) -> set[int]:
        return {row["id"] for row in self._db.execute("SELECT id FROM tasks")}

    def annotated_ids(self) -> set[int]:
        return {row["id"] for row in self._db.execute("SELECT id FROM tasks WHERE state != 'open'")}

    def summary(self, task_id: int) -> Summary | None:
        query = "SELECT updated_at, annotation_count, data, state FROM tasks WHERE id = ?"
        row = self._db.execute(query, [task_id]).fetchone()
        return Summary(row[0], row[1], json.loads(row[2] or "null"), row[3]) if row else None

    def _select(self, condition: str, *values: object) -> Iterator[Task]:
        query = f"SELECT * FROM tasks LEFT JOIN images USING (source) WHERE {condition}"
        for row in self._db.execute(query, values).fetchall():
            yield Task(
                id=row["id"],
                source=row["source"],
                state=row["state"],
                annotation_json=row["annotation"],
                disputed=bool(row["disputed"]),
                held_out=bool(row["held_out"]),
                generation=row["generation"],
                shown=row["shown"],
                image=self._images.from_row(row),
                problem=row["problem"],
                review=row["review"],
                imported_classes=row["imported_classes"]
                and tuple(json.loads(row["imported_classes"])),
                searched=row["searched"] and tuple(json.loads(row["searched"])),
                submitted_at=row["submitted_at"],
                labelled_dhash=row["labelled_dhash"],
                replaced=_differ(row["dhash"], row["labelled_dhash"]),
            )


def _differ(dhash: int | None, other: int | None) -> bool:
    """Whether two hashes are of different images. Re-encoding an image may flip a bit or two."""
    return dhash is not None and other is not None and ((dhash ^ other) % 2**64).bit_count() > 2
