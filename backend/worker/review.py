"""Chooses the labelled tasks that deserve a second look."""

import math

from backend.labels.reading import REPLACED, Labelled
from backend.store.database import Store
from backend.store.schema import Schema
from backend.studio.annotations import origins, was_revisited
from backend.studio.client import Studio
from backend.studio.review_tab import show_for_review
from backend.worker.reader import ProjectReader
from ubt_core.engine.loop import Loop
from ubt_core.evaluation.suspects import suspicion
from ubt_core.structures.boxes import Boxes

EXAMINED_AT_ONCE = 8
MOST_LISTED = 50
LEAST_STRENGTH = 0.6
CERTAIN = math.inf
GLANCE_SECONDS = 0.8
SECONDS_A_BOX = 0.1
UNSEARCHED = "Not yet searched for"

Finding = tuple[float, str]


class Reviewer:
    def __init__(self, store: Store, studio: Studio, reader: ProjectReader) -> None:
        self._store, self._studio, self._reader = store, studio, reader
        self._doubts: dict[tuple[int, float], Finding | None] = {}
        self._examined_by: dict[tuple[int, float], int] = {}
        self._classes = store.get(Schema).live_classes()

    def examine(self, version: int, loop: Loop) -> bool:
        """Compare some labels with the model, least recently checked first.

        Returns False if none was left.
        """
        labels = [x for x in self._reader.labels if self._examined_by.get(_key(x)) != version]
        labels = [label for label in labels if loop.working_set.is_embedded(label.example.image)]
        labels.sort(key=lambda label: self._examined_by.get(_key(label), 0))
        for label in labels[: max(EXAMINED_AT_ONCE // loop.learner.tiling.cost, 1)]:
            found = loop.serving.predictions.boxes(label.example.image)
            self._doubts[_key(label)] = self._doubt(label, found)
            self._examined_by[_key(label)] = version
        return bool(labels)

    def publish(self) -> None:
        if (classes := self._reader.schema.live_classes()) != self._classes:
            self._classes, self._examined_by = classes, {}
            self._doubts = dict.fromkeys(map(_key, self._reader.labels))  # they name old classes
        found = [(f, label.task.id) for label in self._reader.labels if (f := self._finding(label))]
        found += [
            ((CERTAIN, f"Not used: {REPLACED}"), task.id) for task in self._store.tasks.replaced()
        ]
        most = min(MOST_LISTED, 5 + len(self._reader.labels) // 5)  # never most of a small job
        strongest = sorted(found, key=lambda entry: -entry[0][0])[:most]
        show_for_review(self._store, self._studio, {id_: reason for (_, reason), id_ in strongest})

    def _finding(self, label: Labelled) -> Finding | None:
        """The reason to review a label.

        It names any unchecked classes, as pressing Update marks the image as complete for them.
        """
        fault = self._fault(label)
        if not (unknown := label.example.targets.unknown_classes):
            return fault
        names = ", ".join(self._reader.schema.class_names[number] for number in sorted(unknown))
        strength, reason = fault or (LEAST_STRENGTH, "")
        return strength, ". ".join(filter(None, [reason, f"{UNSEARCHED} {names}"]))

    def _fault(self, label: Labelled) -> Finding | None:
        if was_revisited(label.task.annotation or {}):
            return None
        if label.reading.faults:
            return CERTAIN, f"Not used: {label.reading.faults[0]}"
        if label.task.disputed:
            return CERTAIN, "Two annotations disagree"
        listed = (label.task.review or "").partition(UNSEARCHED)[0].removesuffix(". ")
        if _key(label) not in self._doubts and listed:
            return LEAST_STRENGTH, listed  # found before a restart
        return self._doubts.get(_key(label))

    def _doubt(self, label: Labelled, now: Boxes) -> Finding | None:
        if label.task.held_out:  # mending only what the model disputes would flatter it
            return None
        prefill = self._store.prefills.latest(label.task.id)
        before = (
            self._reader.schema.live_boxes(prefill.boxes) if prefill and prefill.version else None
        )
        found = suspicion(label.example.targets, now, before)
        if found and found.strongest.strength >= LEAST_STRENGTH:
            return found.strength, found.strongest.reason(self._reader.schema.class_names)
        seconds, count = (label.task.annotation or {}).get("lead_time"), len(label.reading.boxes)
        hasty = seconds and prefill and seconds < GLANCE_SECONDS + SECONDS_A_BOX * count
        if hasty and origins(label.reading, prefill) == ["accepted"] * count and count:
            return LEAST_STRENGTH, f"{count} pre-filled boxes accepted in {seconds:.1f} s"
        return None


def _key(label: Labelled) -> tuple[int, float]:
    return label.task.id, label.changed_at
