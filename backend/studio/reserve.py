"""Keeps a team from running out of tasks on a Label Studio of its own.

Once any open task has a prediction, Label Studio serves only such tasks. If colleagues hold them
all, it says that none is left. So some more get an empty one, which comes after all the others.
The embedded Label Studio needs no reserve, as `labelstudio_config/next_task.py` mends it.
"""

from backend.store.database import Store
from backend.studio.client import Studio

TASKS_A_MEMBER = 15
"""At two seconds an image, this outlasts a restart of the worker."""
MOST_TASKS = 300


def fill_reserve(store: Store, studio: Studio) -> None:
    """Refill the reserve to twice its minimum, as each refill makes Label Studio recount."""
    if (predicted := store.tasks.open_with_prediction()) >= MOST_TASKS:
        return
    members = len(studio.member_ids())
    if members == 1 or predicted >= (least := min(TASKS_A_MEMBER * members, MOST_TASKS)):
        return
    task_ids = [task.id for task in store.tasks.without_prediction(2 * least - predicted)]
    studio.add_empty_predictions(task_ids)
    with store.transaction():
        for task_id in task_ids:
            store.tasks.put_in_reserve(task_id)
