"""The tables of `ubt finish`: its runs, their audits, and the labels that they accept."""

import sqlite3
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel

from backend.store.predictions import decode_boxes, encode_boxes
from backend.store.tasks import UNPUBLISHED
from ubt_core.evaluation.audit import Quality, Verdict
from ubt_core.structures.boxes import Boxes

Stage = Literal["estimating", "estimated", "auditing", "accepted", "refused", "undone"]
"""A run is `refused` if nothing is worth an audit, or if its audit fails."""

UNDER_WAY: tuple[Stage, ...] = "estimating", "estimated", "auditing"
AUDIT_DUE = 3
ACCEPTED = "run IN (SELECT number FROM finishing_runs WHERE stage = 'accepted')"


class Run(BaseModel):
    """One attempt to let the model label the easy images.

    Attributes:
        began_at: When the model began to predict for it.
        approved: Whether the audit may start as soon as it is planned.
        predicted_through: The last task that the model has predicted on for this run.
        classes: The live classes when the boxes were fixed.
        remaining: The images that were left for people when it was planned.
        unopened: Those of them that nobody would have to open.
        audited: The audit's images that people had dealt with when it ended.
        reason: Why it was refused.
    """

    number: int
    precision: float
    recall: float
    began_at: float
    stage: Stage = "estimating"
    approved: bool = False
    predicted_through: int = 0
    planned_at: float | None = None
    classes: list[int] = []
    version: int | None = None
    threshold: float | None = None
    remaining: int = 0
    unopened: int = 0
    audit_size: int = 0
    audited: int = 0
    verdict: Verdict | None = None
    judged_at: float | None = None
    reason: str = ""

    @property
    def wanted(self) -> Quality:
        return Quality(self.precision, self.recall)


class ModelLabel(NamedTuple):
    task: int
    boxes: Boxes
    run: Run


class AuditImage(NamedTuple):
    """The boxes that would have been accepted, on the picture with this digest."""

    task: int
    digest: str
    boxes: Boxes


class Finishing:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def runs(self) -> list[Run]:
        """Oldest first."""
        rows = self._db.execute("SELECT value FROM finishing_runs ORDER BY number")
        return [Run.model_validate_json(value) for [value] in rows]

    def accepted_runs(self) -> list[Run]:
        return [run for run in self.runs() if run.stage == "accepted"]

    def latest(self) -> Run | None:
        query = "SELECT value FROM finishing_runs ORDER BY number DESC LIMIT 1"
        row = self._db.execute(query).fetchone()
        return Run.model_validate_json(row["value"]) if row else None

    def put(self, run: Run) -> None:
        self._db.execute(
            """INSERT INTO finishing_runs VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET stage = ?2, value = ?3""",
            [run.number, run.stage, run.model_dump_json()],
        )

    def withhold(self, run: Run, boxes: Mapping[int, Boxes], audit: Collection[int]) -> None:
        """Fix the boxes of these tasks, of which people are to label `audit`."""
        self._db.executemany(
            """INSERT INTO withheld_tasks (task, run, due, digest, boxes)
               SELECT task, ?2, ?3, digest, ?4 FROM predictions WHERE task = ?1""",
            (
                (id_, run.number, AUDIT_DUE * (id_ in audit), encode_boxes(each))
                for id_, each in boxes.items()
            ),
        )
        self._db.execute(
            """INSERT INTO audit_images
               SELECT task, run, digest, boxes FROM withheld_tasks WHERE run = ? AND due""",
            [run.number],
        )

    def release_audit(self, run: Run) -> None:
        """No image of the audit is ever model-labelled, even if nobody labelled it."""
        self._db.execute(
            """DELETE FROM withheld_tasks WHERE run = ?1
               AND task IN (SELECT task FROM audit_images WHERE run = ?1)""",
            [run.number],
        )

    def release(self, run: Run) -> None:
        self._db.execute("DELETE FROM withheld_tasks WHERE run = ?", [run.number])

    def accept(self, run: Run) -> None:
        """Queue the accepted tasks for publishing.

        Those with a prediction go first, as only they could be served meanwhile.
        """
        self._db.execute(
            """UPDATE withheld_tasks
               SET due = 1 + (SELECT generation != ? FROM tasks WHERE id = task) WHERE run = ?""",
            [UNPUBLISHED, run.number],
        )

    def is_withheld(self, task_id: int) -> bool:
        return bool(self._count("withheld_tasks WHERE task = ?", task_id))

    def withheld_count(self, run: Run) -> int:
        return self._count("withheld_tasks WHERE run = ?", run.number)

    def audit(self, run: Run) -> list[AuditImage]:
        query = "SELECT task, digest, boxes FROM audit_images WHERE run = ? ORDER BY task"
        rows = self._db.execute(query, [run.number])
        return [AuditImage(task, digest, decode_boxes(boxes)) for task, digest, boxes in rows]

    def audit_waiting(self, run: Run) -> list[int]:
        """The audit's tasks that people can still label, and have not."""
        rows = self._db.execute(
            """SELECT task FROM audit_images CROSS JOIN withheld_tasks USING (task, run)
               CROSS JOIN tasks ON id = task CROSS JOIN images USING (source)
               WHERE run = ? AND state = 'open' AND problem IS NULL""",
            [run.number],
        )
        return [task_id for [task_id] in rows]

    def model_labels(self) -> list[ModelLabel]:
        """The accepted boxes. A person's label or skip, or a new picture, removes a task's."""
        runs = {run.number: run for run in self.runs()}
        rows = self._db.execute(f"SELECT task, boxes, run FROM withheld_tasks WHERE {ACCEPTED}")
        return [ModelLabel(task, decode_boxes(boxes), runs[run]) for task, boxes, run in rows]

    def take_due(self, most: int) -> dict[int, Boxes | None]:
        """Some tasks to publish, each with its accepted boxes, or with None if it is in the audit.

        They stay due until `mark_told`.
        """
        if not self.due_count(most):
            return {}
        rows = self._db.execute(
            f"""UPDATE withheld_tasks SET published = 1 WHERE task IN
                  (SELECT task FROM withheld_tasks WHERE due ORDER BY due DESC LIMIT ?)
                RETURNING task, iif({ACCEPTED}, boxes, NULL)""",
            [most],
        )
        return {task: boxes and decode_boxes(boxes) for task, boxes in rows.fetchall()}

    def mark_told(self, task_id: int) -> None:
        self._db.execute("UPDATE withheld_tasks SET due = 0 WHERE task = ?", [task_id])

    def due_count(self, most: int = -1) -> int:
        return self._count("(SELECT 1 FROM withheld_tasks WHERE due LIMIT ?)", most)

    def unpublish(self) -> None:
        """Mark every withheld task for return to Label Studio's queue.

        The next start withholds it again.
        """
        self._db.execute(
            "INSERT OR IGNORE INTO released_tasks SELECT task FROM withheld_tasks WHERE published"
        )
        self._db.execute("UPDATE withheld_tasks SET due = 1 WHERE published")

    def released(self, most: int) -> list[int]:
        """The tasks that Label Studio has yet to put back in its queue."""
        return [task for [task] in self._db.execute("SELECT * FROM released_tasks LIMIT ?", [most])]

    def released_count(self) -> int:
        return self._count("released_tasks")

    def mark_put_back(self, task_id: int) -> None:
        self._db.execute("DELETE FROM released_tasks WHERE task = ?", [task_id])

    def _count(self, rows: str, *values: object) -> int:
        return self._db.execute(f"SELECT count(*) FROM {rows}", values).fetchone()[0]
