"""What goes into an export: the images, their boxes and the classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from backend.labels.reading import REPLACED, Labelled, read_labels
from backend.store.database import Store
from backend.store.schema import Schema
from backend.studio.annotations import origins
from ubt_core.data.splits import Side
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import ImageFile

MODEL_ORIGIN = "model"


@dataclass(frozen=True)
class Options:
    """What the user asked for. A share that is None stays as it was last set."""

    val: float | None = None
    test: float | None = None
    resplit: bool = False
    human_only: bool = False
    partial_yolo: bool = False


@dataclass
class Entry:
    """One image of the export.

    Attributes:
        origins: One for each of `boxes`.
        unsearched: The classes that nobody looked for on it.
        file_name: Its path below `images/`, once it has been copied there.
    """

    task: int
    image: ImageFile
    boxes: Boxes
    origins: Sequence[str]
    unsearched: frozenset[int]
    crowds: Boxes = field(default_factory=Boxes.empty)
    model_labelled: bool = False
    disputed: bool = False
    file_name: str = ""
    side: Side = "train"

    @property
    def classes(self) -> set[int]:
        return set(self.boxes.classes.tolist())


@dataclass
class Contents:
    """What went into an export, and what did not.

    Attributes:
        classes: Names by class number. A COCO id is the number plus one, and a YOLO index is the
            place in this dictionary.
        faults: An image's name, and why it or a part of it was left out.
        warnings: Sentences on what falls short in the export as a whole.
    """

    classes: dict[int, str]
    entries: list[Entry]
    faults: list[tuple[str, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def origins(self) -> Counter[str]:
        crowds = Counter(imported=sum(len(entry.crowds) for entry in self.entries))
        return Counter(origin for entry in self.entries for origin in entry.origins) + crowds

    def on(self, side: Side) -> list[Entry]:
        return [entry for entry in self.entries if entry.side == side]

    @property
    def sides(self) -> tuple[Side, ...]:
        """The splits for which files are written."""
        return ("train", "val", "test") if self.on("test") else ("train", "val")


def classes_in_use(schema: Schema, labels: Iterable[Labelled]) -> dict[int, str]:
    """The live classes that annotators can choose or that have a box."""
    boxes = Boxes.join([part for x in labels for part in (x.reading.boxes, x.reading.crowds)])
    used = {*schema.offered(), *boxes.classes.tolist()}
    return {number: name for number, name in schema.live_classes().items() if number in used}


def gather(store: Store, human_only: bool) -> Contents:
    schema, labels = store.get(Schema), read_labels(store)
    contents = Contents(classes_in_use(schema, labels), [])
    for task in store.tasks.labelled_but_unusable():
        reason = task.problem or "its image was never fetched; export while the assistant runs"
        contents.faults.append((f"task {task.id}", reason))
    contents.faults += [(f"task {task.id}", REPLACED) for task in store.tasks.replaced()]
    for label in _one_for_each_image(labels, contents):
        task, reading, image = label.task, label.reading, label.example.image
        shown = store.prefills.latest(task.id) if task.shown else None
        unsearched = label.example.targets.unknown_classes.intersection(contents.classes)
        entry = Entry(task.id, image, reading.boxes, origins(reading, shown), unsearched)
        entry.crowds, entry.disputed = reading.crowds, task.disputed
        contents.entries.append(entry)
        contents.faults += [(image.name, fault) for fault in reading.faults]
    if not human_only:
        _add_model_labels(store, schema, contents)
    contents.entries.sort(key=lambda entry: entry.task)
    return contents


def _one_for_each_image(labels: list[Labelled], contents: Contents) -> list[Labelled]:
    """Where several tasks show one file, ground truth counts, else the latest."""
    chosen: dict[str, Labelled] = {}
    for label in sorted(labels, key=lambda x: (x.is_ground_truth, x.changed_at), reverse=True):
        name = label.example.image.name
        if chosen.setdefault(name, label) is not label:
            reason = f"task {label.task.id} repeats task {chosen[name].task.id}, which counts"
            contents.faults.append((name, reason))
    return sorted(chosen.values(), key=lambda label: label.task.id)


def _add_model_labels(store: Store, schema: Schema, contents: Contents) -> None:
    """Add the model-labelled images, except those that a person has labelled in any task."""
    reviewed = {entry.image.digest: entry.task for entry in contents.entries}
    names = set()
    for task_id, boxes, run in store.finishing.model_labels():
        task = store.tasks.get(task_id)
        if not task or not task.image:
            contents.faults.append((f"task {task_id}", "its image cannot be read"))
        elif task.image.digest in reviewed:
            reason = f"a person labelled the same picture in task {reviewed[task.image.digest]}"
            contents.faults.append((f"the model's boxes on {task.image.name}", reason))
        elif task.image.name not in names:
            names.add(task.image.name)
            live = schema.live_boxes(boxes)
            live = live[np.isin(live.classes, list(contents.classes))]
            unsearched = schema.unsearched(run.classes, run.began_at)
            entry = Entry(task_id, task.image, live, [MODEL_ORIGIN] * len(live), unsearched)
            entry.model_labelled = True
            entry.unsearched = unsearched.intersection(contents.classes)
            contents.entries.append(entry)
