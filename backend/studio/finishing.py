"""Publishes the results of `ubt finish` in Label Studio, as predictions and never annotations.

A model-labelled task gets its boxes as a prediction, and the `is_labeled` flag, which makes the
label stream pass over it. Label Studio sets that flag anew when a person annotates the task.
"""

from backend.store.database import Store
from backend.store.schema import Schema
from backend.store.tasks import RESERVE
from backend.studio.client import Studio
from backend.studio.regions import prediction
from ubt_core.structures.boxes import Boxes

FIRST, LAST = 0.0, 1.0
"""The scores that put a task at either end of the queue."""
BATCH = 5


def publish_some(store: Store, studio: Studio) -> bool:
    """Update a few tasks, and return whether there were any. Each call is safe to repeat."""
    if _put_some_back(store, studio):
        return True
    due = store.finishing.take_due(BATCH)
    for task_id, accepted in due.items():
        if accepted is None:  # an audit shows no boxes, as people lean toward those that they see
            _publish(store, studio, task_id, Boxes.empty(), FIRST)
        else:
            _publish(store, studio, task_id, accepted, LAST)
            studio.set_finished(task_id, True)
        store.finishing.mark_told(task_id)
    return bool(due)


def release_all(store: Store, studio: Studio) -> None:
    """Return every task to the label stream. The accepted boxes stay in the store."""
    with store.transaction():
        store.finishing.unpublish()
    while _put_some_back(store, studio):
        pass


def _put_some_back(store: Store, studio: Studio) -> bool:
    released = store.finishing.released(BATCH)
    for task in filter(None, map(store.tasks.get, released)):
        if task.state == "open":
            studio.set_finished(task.id, False)
            if task.generation == RESERVE:  # else the queue has taken it in again already
                predicted = store.predictions.get(task.id)
                _publish(store, studio, task.id, predicted.shown if predicted else Boxes.empty())
        store.finishing.mark_put_back(task.id)
    return bool(released)


def _publish(store: Store, studio: Studio, task_id: int, boxes: Boxes, score: float = LAST) -> None:
    schema = store.get(Schema)
    shown = schema.live_boxes(boxes)
    prefill = store.prefills.add(task_id, None, score, shown, len(shown))
    studio.publish({task_id: prediction(prefill, schema)})
    store.tasks.set_generation(task_id, RESERVE)
