"""Labels made elsewhere become annotations in Label Studio, once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from backend.store.database import Store
from backend.store.schema import Schema
from backend.studio.client import Studio
from backend.studio.folder import note_imports, source_of
from backend.studio.regions import imported_regions
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import SPLITS, Example, Split, Targets


def new_labels(
    store: Store, classes: Sequence[str], examples: Sequence[Example]
) -> dict[str, Targets]:
    """The imported labels of images that have none yet, by source, in the project's classes."""
    schema, awaiting = store.get(Schema), store.images.awaiting_labels()
    awaiting -= {task.source for task in store.tasks.in_state("labelled")}
    numbers = schema.class_numbers()
    ours = np.array([numbers[name] for name in classes], dtype=np.int64)
    unlisted = frozenset(range(len(schema.classes))) - set(ours.tolist())

    def renumbered(boxes: Boxes) -> Boxes:
        return schema.live_boxes(replace(boxes, classes=ours[boxes.classes]))

    def translated(targets: Targets) -> Targets:
        unknown = unlisted.union(ours[list(targets.unknown_classes)].tolist())
        return Targets(renumbered(targets.boxes), renumbered(targets.ignored), unknown)

    return {
        source: translated(example.targets)
        for example in examples
        if (source := source_of(example.image.name)) in awaiting
    }


def label_open_tasks(
    store: Store, studio: Studio, labels: Mapping[str, Targets]
) -> Iterator[float]:
    """Annotate the older tasks on which nobody has worked. Yields the share done."""
    schema, awaiting = store.get(Schema), store.images.awaiting_labels()
    for done, (source, targets) in enumerate(labels.items(), start=1):
        if source in awaiting:
            for task in store.tasks.with_source(source)[:1]:
                if task.state == "open":
                    studio.add_annotation(task.id, result=imported_regions(targets, schema))
            note_imports(store, {source: targets})
        yield done / len(labels)


def keep_splits(store: Store, splits: Mapping[str, Split]) -> None:
    """Record the splits that label files gave, by image name. The store holds out `val` and `test`.

    Of two copies of one picture in different splits, the one held out counts.
    """
    images = [image for image in store.images.in_folder() if image.name in splits]
    images.sort(key=lambda image: SPLITS.index(splits[image.name]))
    with store.transaction():
        store.splits.keep_imported({image.digest: splits[image.name] for image in images})
        store.note_change()
