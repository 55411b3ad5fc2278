"""Every version of every annotation that we have seen, and the tasks that were deleted."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from backend.store.efforts import Effort

MOST_FORMER_BYTES = 10**9
"""The space allowed for versions that Label Studio no longer has."""


@dataclass(frozen=True)
class Version:
    """An annotation as it once was, with what we knew of it when it arrived.

    Attributes:
        task: None once the task has been deleted.
        digest: With `dhash`, the picture that was labelled.
        by_person: False for a copy made in bulk, and for clicks that never became boxes.
        submitted_at: When its boxes were last submitted. Restoring it does not move this.
        searched: The classes that its author could choose. None if it was made outside the editor.
        shown: The prefill that its author started from.
        lineage: An id shared by all versions of one annotation and their restored copies.
        gone_at: When we saw that Label Studio no longer has this version.
        deleted: Whether it went with its annotation, and not by an edit.
    """

    annotation: dict[str, Any]
    task: int | None
    source: str
    digest: str | None
    dhash: int | None
    by_person: bool
    submitted_at: float
    seen_at: float
    searched: tuple[int, ...] | None = None
    shown: int | None = None
    effort: Effort | None = None
    number: int | None = None
    lineage: int | None = None
    gone_at: float | None = None
    deleted: bool = False


class DeletedTask(NamedTuple):
    source: str
    digest: str | None
    data: dict[str, Any]
    deleted_at: float


class History:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, version: Version) -> Version:
        """Store it under a new number. Without a lineage, it starts one."""
        row = vars(version) | {"number": None, "annotation_id": version.annotation["id"]}
        for name in ("annotation", "searched", "effort"):
            row[name] = None if row[name] is None else json.dumps(row[name])
        query = f"INSERT INTO versions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        number = self._db.execute(query, list(row.values())).lastrowid
        if version.lineage is None:
            self._db.execute("UPDATE versions SET lineage = number WHERE number = ?", [number])
        return replace(version, number=number, lineage=version.lineage or number)

    def set_current(
        self, task_id: int, source: str, current: Sequence[Version], now: float
    ) -> None:
        """Record the versions that the task now has, and mark its others as gone."""
        numbers = json.dumps([version.number for version in current])
        annotation_ids = json.dumps([version.annotation["id"] for version in current])
        self._db.execute(
            """UPDATE versions
               SET gone_at = ?, deleted = annotation_id NOT IN (SELECT value FROM json_each(?))
               WHERE task = ? AND gone_at IS NULL AND number NOT IN (SELECT value FROM json_each(?))
            """,
            [now, annotation_ids, task_id, numbers],
        )
        self._db.execute(
            """UPDATE versions SET task = ?1, gone_at = NULL, deleted = 0
               WHERE number IN (SELECT value FROM json_each(?2))
               AND (gone_at IS NOT NULL OR task IS NOT ?1)""",
            [task_id, numbers],
        )
        query = "UPDATE versions SET source = ?1 WHERE task = ?2 AND source != ?1"
        self._db.execute(query, [source, task_id])

    def note_deleted_tasks(self, task_ids: Iterable[int], now: float) -> None:
        """Record that tasks were deleted. Call this while they are still in the `tasks` table."""
        rows = [(now, id_) for id_ in sorted(task_ids)]
        self._db.executemany(
            """INSERT OR REPLACE INTO deleted_tasks
               SELECT source, digest, data, held_out, ? FROM tasks LEFT JOIN images USING (source)
               WHERE id = ?""",
            rows,
        )
        self._db.executemany(
            """UPDATE versions SET task = NULL, deleted = deleted OR gone_at IS NULL,
               gone_at = coalesce(gone_at, ?) WHERE task = ?""",
            rows,
        )

    def deleted_tasks(self) -> list[DeletedTask]:
        """The last deletion of a task of each source, whether or not it has one again."""
        query = "SELECT source, digest, data, deleted_at FROM deleted_tasks ORDER BY rowid"
        return [
            DeletedTask(source, digest, json.loads(data or "null") or {}, deleted_at)
            for source, digest, data, deleted_at in self._db.execute(query)
        ]

    def get(self, number: int | None) -> Version | None:
        return next(iter(self._select("number = ?", number)), None)

    def of_annotation(self, annotation_id: int) -> list[Version]:
        return self._select("annotation_id = ?", annotation_id)

    def of_lineage(self, lineage: int | None) -> list[Version]:
        return self._select("lineage = ?", lineage)

    def of_source(self, source: str) -> list[Version]:
        return self._select("source = ?", source)

    def gone_since(self, moment: float) -> list[Version]:
        """People's versions that were deleted or edited since then."""
        return self._select("gone_at >= ? AND by_person", moment)

    def times_of_loss(self, task_ids: Collection[int], *, edits: bool) -> list[float]:
        """When a task or a person's annotation was deleted or, with `edits`, edited. In order.

        Any `task_ids` limit it to the annotations of those tasks.
        """
        rows = self._db.execute(
            """SELECT gone_at FROM versions WHERE gone_at IS NOT NULL AND by_person
               AND (deleted OR ?1) AND (?2 = '[]' OR task IN (SELECT value FROM json_each(?2)))
               UNION SELECT deleted_at FROM deleted_tasks WHERE ?2 = '[]' ORDER BY 1""",
            [edits, json.dumps(list(task_ids))],
        )
        return [moment for (moment,) in rows]

    def prune(self) -> None:
        """Past the bound, forget the oldest edited versions, and then the oldest deleted ones."""
        self._db.execute(
            """DELETE FROM versions WHERE number IN (SELECT number FROM (
                 SELECT number, sum(length(annotation))
                   OVER (ORDER BY deleted DESC, gone_at DESC, number DESC) AS total
                 FROM versions WHERE gone_at IS NOT NULL) WHERE total > ?)""",
            [MOST_FORMER_BYTES],
        )

    def note_drawn(self, person: str, added_at: float, drawn_at: float) -> None:
        self._db.execute(
            """INSERT INTO first_drawn VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET drawn_at = min(drawn_at, ?3)""",
            [person, added_at, drawn_at],
        )

    def newest_class_drawn(self, person: str, by: float) -> float:
        """The `added_at` of the newest class that this person had drawn by then, or 0."""
        query = "SELECT max(added_at) FROM first_drawn WHERE person = ? AND drawn_at <= ?"
        return self._db.execute(query, [person, by]).fetchone()[0] or 0

    def _select(self, condition: str, value: object) -> list[Version]:
        """In the order in which we saw them."""
        query = f"SELECT * FROM versions WHERE {condition} ORDER BY +number"
        return [_from_row(row) for row in self._db.execute(query, [value])]


def _from_row(row: sqlite3.Row) -> Version:
    values: dict[str, Any] = dict(row)
    del values["annotation_id"]
    values["annotation"] = json.loads(row["annotation"])
    values["searched"] = row["searched"] and tuple(json.loads(row["searched"]))
    values["effort"] = row["effort"] and Effort(*json.loads(row["effort"]))
    values["by_person"], values["deleted"] = bool(row["by_person"]), bool(row["deleted"])
    return Version(**values)
