"""The human labels in the store, as examples to learn from or export."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from backend.store.database import Store
from backend.store.records import Task
from backend.store.schema import Schema
from backend.studio.annotations import changed_at
from backend.studio.regions import Reading, read_regions
from backend.studio.searched import assumed
from ubt_core.data.images import too_many_boxes
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Example, Targets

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


class Labels:
    """Follows the store, reading only the tasks that have changed since the last time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._schema: Schema | None = None
        self._last_change = 0
        self._by_task: dict[int, Labelled] = {}

    def read(self) -> list[Labelled]:
        """Every labelled task whose image is available, oldest change first."""
        tasks, schema = self._store.tasks, self._store.get(Schema)
        last_change = tasks.last_label_change()
        if schema == self._schema:
            ids = tasks.relabelled_since(self._last_change)
            changed: Iterable[Task] = filter(None, map(tasks.get, ids))
        else:
            ids, changed = set(self._by_task), tasks.in_state("labelled")
        fresh = {task.id: label for task in changed if (label := read_task(task, schema))}
        for id_ in ids:
            self._by_task.pop(id_, None)
        self._by_task |= fresh
        self._schema, self._last_change = schema, last_change
        return sorted(self._by_task.values(), key=attrgetter("changed_at", "task.id"))


def read_labels(store: Store) -> list[Labelled]:
    return Labels(store).read()


def within_limit(label: Labelled, class_count: int) -> Labelled:
    """The label for training. One with too many boxes is emptied, and the reason is recorded."""
    if not (fault := too_many_boxes(len(label.reading.boxes) + len(label.example.targets.ignored))):
        return label
    nothing = Targets(Boxes.empty(), unknown_classes=frozenset(range(class_count)))
    reading = replace(label.reading, boxes=Boxes.empty(), regions=[], faults=[fault])
    return replace(label, example=Example(label.example.image, nothing), reading=reading)


def read_task(task: Task, schema: Schema) -> Labelled | None:
    if not task.image or not task.annotation or task.replaced:
        return None
    reading = read_regions(task.annotation, schema, task.image.size)
    made = changed_at(task.annotation)
    searched = assumed(task.imported_classes, schema) if task.searched is None else task.searched
    unsearched = schema.unsearched(searched, task.submitted_at or made)
    unknown = unsearched - {*reading.boxes.classes.tolist()}
    if reading.is_unfinished:
        unknown = frozenset(schema.offered())
    targets = Targets(reading.boxes, Boxes.join([reading.crowds, reading.classless]), unknown)
    return Labelled(task, Example(task.image, targets), reading, made)
