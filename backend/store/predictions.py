"""The `predictions` table: the model's boxes on each task, from before anyone labelled it."""

import json
import sqlite3

import numpy as np

from ubt_core.evaluation.audit_plan import Prediction
from ubt_core.structures.boxes import Boxes

SERVED_VERSION = "(SELECT json_extract(value, '$.version') FROM facts WHERE name = 'Served')"
SAME_PICTURE = "predictions JOIN tasks ON id = task JOIN images USING (source, digest)"
FREE = """state = 'open' AND NOT held_out AND problem IS NULL
          AND tasks.id NOT IN (SELECT task FROM withheld_tasks)"""


class Predictions:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def put(self, task_id: int, prediction: Prediction) -> None:
        """Store a prediction, unless the model may have learned from a label on the task."""
        self._db.execute(
            f"""INSERT OR REPLACE INTO predictions
                SELECT id, NULL, digest, {SERVED_VERSION}, ?2, ?3
                FROM tasks JOIN images USING (source)
                WHERE id = ?1 AND state != 'labelled' AND digest IS NOT NULL AND NOT EXISTS
                  (SELECT 1 FROM predictions WHERE task = ?1 AND label_number IS NOT NULL)""",
            [task_id, len(prediction.shown), encode_boxes(prediction.boxes)],
        )

    def get(self, task_id: int) -> Prediction | None:
        return self._select("tasks.id = ?", task_id).get(task_id)

    def last_labelled(self, most: int, *, audited: bool = True) -> dict[int, Prediction]:
        """By task, oldest label first. Images from an audit are among them only if `audited`."""
        newest_first = self._select(
            """label_number IS NOT NULL AND +state = 'labelled'
               AND (? OR tasks.id NOT IN (SELECT task FROM audit_images))
               ORDER BY label_number DESC LIMIT ?""",
            audited,
            most,
        )
        return dict(reversed(newest_first.items()))

    def of_free_tasks(self) -> dict[int, Prediction]:
        """For the open tasks that are neither control images nor withheld."""
        return self._select(f"{FREE} ORDER BY tasks.id")

    def free_tasks(self) -> set[int]:
        return {row[0] for row in self._db.execute(f"SELECT id FROM {SAME_PICTURE} WHERE {FREE}")}

    def outdated(self, after: int, most: int) -> list[int]:
        """The next free tasks, by id, on which the model that is served has not predicted."""
        rows = self._db.execute(
            f"""SELECT id FROM tasks NOT INDEXED LEFT JOIN images USING (source)
                WHERE id > ? AND {FREE} AND NOT EXISTS
                  (SELECT 1 FROM predictions WHERE task = id AND predictions.digest = images.digest
                   AND version IS {SERVED_VERSION})
                ORDER BY id LIMIT ?""",
            [after, most],
        )
        return [task_id for [task_id] in rows]

    def _select(self, condition: str, *values: object) -> dict[int, Prediction]:
        query = f"SELECT task, shown_count, boxes FROM {SAME_PICTURE} WHERE {condition}"
        found = {}
        for task_id, shown_count, text in self._db.execute(query, values):
            boxes = decode_boxes(text)
            found[task_id] = Prediction(boxes[:shown_count], boxes[shown_count:])
        return found


def encode_boxes(boxes: Boxes) -> str:
    """As JSON, with a row of corners, class and score for each box."""
    return json.dumps(np.column_stack([boxes.xyxy, boxes.classes, boxes.scores]).round(5).tolist())


def decode_boxes(text: str) -> Boxes:
    table = np.array(json.loads(text)).reshape(-1, 6)
    return Boxes.of(table[:, :4], table[:, 4], table[:, 5])
