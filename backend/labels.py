"""The human labels in the store, as examples to learn from or export."""

from collections.abc import Iterable
from dataclasses import dataclass

from backend.store.database import Store
from backend.store.facts import Schema
from backend.store.records import Task
from backend.studio.annotations import changed_at, was_revisited
from backend.studio.regions import Reading, read_regions
from ubt_core.boxes import Boxes
from ubt_core.data.pool import Example, Targets

REPLACED = "the picture was replaced after it was labelled; check its boxes and press Update"


@dataclass(frozen=True)
class Labelled:
    task: Task
    example: Example
    reading: Reading
    changed_at: float

    @property
    def is_ground_truth(self) -> bool:
        return bool((self.task.annotation or {}).get("ground_truth"))


def read_labels(store: Store, known: Iterable[Labelled] = ()) -> list[Labelled]:
    """Every labelled task whose image is at hand, oldest change first.

    Those that are `known` under the present schema, and have not changed, are not read again.
    """
    schema, earlier = store.get(Schema), {label.task: label for label in known}
    tasks = store.tasks.in_state("labelled")
    labels = (earlier.get(task) or read_task(task, schema) for task in tasks)
    return sorted(filter(None, labels), key=lambda labelled: labelled.changed_at)


def read_task(task: Task, schema: Schema) -> Labelled | None:
    if not task.image or not task.annotation or task.replaced:
        return None
    reading = read_regions(task.annotation, schema, task.image.size)
    made = changed_at(task.annotation)
    later = {number for number, known in enumerate(schema.classes) if known.added_at > made}
    untouched = not task.annotation.get("lead_time") and not was_revisited(task.annotation)
    if untouched and task.imported_classes is not None:
        later = set(range(len(schema.classes))) - set(task.imported_classes)
    unknown = frozenset(later & set(schema.offered()) - set(reading.boxes.classes.tolist()))
    targets = Targets(reading.boxes, Boxes.join([reading.crowds, reading.classless]), unknown)
    return Labelled(task, Example(task.image, targets), reading, made)
