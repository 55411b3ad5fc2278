"""Keeps a team from running out of tasks.

Once any open task has a prediction, Label Studio serves only such tasks. If colleagues hold them
all, it says that none is left. So a few more get an empty one, which comes after all the others.
"""

from backend.store.database import Store
from backend.studio.client import Studio
from backend.studio.regions import MODEL_VERSION

TASKS_A_COLLEAGUE = 3
MOST_TASKS = 90
NO_BOXES = {"result": [], "score": 1.0, "model_version": MODEL_VERSION}


def fill_reserve(store: Store, studio: Studio) -> None:
    if (predicted := store.tasks.open_with_prediction()) >= MOST_TASKS:
        return
    wanted = min(TASKS_A_COLLEAGUE * (studio.member_count() - 1), MOST_TASKS)
    for task in store.tasks.without_prediction(max(wanted - predicted, 0)):
        studio.publish({task.id: NO_BOXES}, replace=False)
        store.tasks.put_in_reserve(task.id)
