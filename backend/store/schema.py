"""The project's classes, and how its labelling interface offers them.

A class's number is its place in `Schema.classes`. It never moves, and a model's outputs follow it.
Merging and dropping only change which number a class counts as, so both can be undone.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, model_validator

from backend.store.facts import Fact

if TYPE_CHECKING:
    from ubt_core.structures.boxes import Boxes


class Label(BaseModel):
    """A `<Label>` of the labelling interface."""

    name: str
    number: int
    """The number of its class."""
    alias: str | None = None
    control: str
    rectangle: str | None = None
    """The separate `Rectangle` control that draws for a `Labels` control."""
    predicted_values: list[str] = []
    hidden: bool = False
    """It has no button, and only names the boxes that were drawn with it earlier."""

    @property
    def spelling(self) -> str:
        """What Label Studio stores in a box."""
        return self.alias or self.name


class KnownClass(BaseModel):
    name: str
    added_at: float
    """When it last became available to annotators; 0 for the project's first classes."""
    former_names: list[str] = []
    merged_into: int | None = None
    merged_at: float = 0
    """When it was merged; 0 if it was only ever another name for that class."""
    dropped: bool = False

    @property
    def is_live(self) -> bool:
        return self.merged_into is None and not self.dropped

    def rename(self, name: str) -> None:
        """Rename the class.

        The old name still refers to it, as boxes may be stored under that name.
        """
        self.former_names = [x for x in dict.fromkeys([*self.former_names, self.name]) if x != name]
        self.name = name


class Schema(Fact):
    """The labelling interface, and every class that it ever had."""

    image_tag: str = "image"
    data_key: str = "image"
    labels: list[Label] = []
    classes: list[KnownClass] = []
    interface_is_stale: bool = False
    """The classes were changed here, and Label Studio has yet to be told."""

    @property
    def class_names(self) -> list[str]:
        """By number, with the merged and the dropped. People are shown `live_classes`."""
        return [known.name for known in self.classes]

    def live_classes(self) -> dict[int, str]:
        """The name of each class that is neither merged into another nor dropped, by number."""
        return {number: known.name for number, known in enumerate(self.classes) if known.is_live}

    def live_numbers(self) -> list[int | None]:
        """For each class number, the live class that it counts as, or None if it is dropped."""

        def live_number(number: int) -> int | None:
            known = self.classes[number]
            if known.merged_into is not None:
                return live_number(known.merged_into)
            return None if known.dropped else number

        return [live_number(number) for number in range(len(self.classes))]

    def live_boxes(self, boxes: Boxes) -> Boxes:
        """The boxes under their live classes, in the same order, less those of dropped ones."""
        return boxes.renumbered(self.live_numbers().__getitem__)

    def class_numbers(self) -> dict[str, int]:
        """The class, live or not, for each spelling that an annotation may use."""
        numbers: dict[str, int] = {}
        for number, known in sorted(enumerate(self.classes), key=lambda item: not item[1].is_live):
            for name in (known.name, *known.former_names):
                numbers.setdefault(name, number)
        return numbers | {label.spelling: label.number for label in self.labels}

    def own_labels(self) -> dict[int, Label]:
        """The label of each class that has one in the interface, hidden or not."""
        best_last = sorted(
            self.labels, key=lambda x: (not x.hidden, x.name == self.classes[x.number].name)
        )
        return {label.number: label for label in best_last}

    def offered(self) -> dict[int, Label]:
        """The label of each live class that annotators can choose."""
        labels = self.own_labels().items()
        return {n: label for n, label in labels if self.classes[n].is_live and not label.hidden}

    def unsearched(self, searched: Collection[int], when: float) -> frozenset[int]:
        """The live classes that nobody looked for in an image.

        A class that was merged since the image was labelled needs each of its parts searched for.

        Args:
            searched: The classes that were looked for, numbered as in `class_numbers`.
            when: The time at which the image was labelled.
        """
        live_numbers = self.live_numbers()
        synonyms = {live_numbers[n] for n in searched if not self.classes[n].merged_at}
        return frozenset(
            live
            for number in self.own_labels().keys() - {*searched, *synonyms}
            if (live := live_numbers[number]) is not None
            and (live == number or when < self.classes[number].merged_at)
        )

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Upgrade a format 2 schema, whose labels had no number and whose merges were renames."""
        labels, classes = data.get("labels", []), data.get("classes", [])
        if not any(isinstance(label, dict) and "number" not in label for label in labels):
            return data
        numbers: dict[str, int] = {}
        for number, known in enumerate(classes):
            numbers = dict.fromkeys([known["name"], *known["former_names"]], number) | numbers
        for known in classes:
            if known["name"].endswith(" (merged)"):
                known["merged_into"] = numbers.get(known["name"].removesuffix(" (merged)"))
        for label in labels:
            label["number"] = numbers[label["name"]]
        return data | {"interface_is_stale": any(known["former_names"] for known in classes)}


class ClassChange(BaseModel):
    command: str
    before: Schema


class ClassHistory(Fact):
    """The changes that can be undone, oldest first."""

    changes: list[ClassChange] = []
