"""Writing and reading the labelling interface."""

import colorsys
import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import labelstudio_config
from backend.store.facts import KnownClass, Label, Schema
from ubt_core.errors import UserError

HOTKEYS = "1234567890qwetasdfgzxcyiopjklbn"
"""The keys that Label Studio's editor leaves free."""


def parse_label_list(text: str) -> list[str]:
    """Names separated by commas. Double quotes keep a comma inside a name."""
    names = next(csv.reader([text.replace("\n", ",")], skipinitialspace=True), [])
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def new_config(names: Sequence[str]) -> str:
    return with_labels((labelstudio_config.FOLDER / "interface.xml").read_text(), "label", names)


def with_labels(config: str, control_name: str, names: Sequence[str]) -> str:
    """The config with more labels in one control, each with its own colour and a free hotkey."""
    builder = ElementTree.TreeBuilder(insert_comments=True)
    view = ElementTree.fromstring(config, ElementTree.XMLParser(target=builder))
    control = next(tag for tag in view.iter() if tag.get("name") == control_name)
    taken = {tag.get("hotkey") for tag in view.iter()}
    hotkeys = (key for key in HOTKEYS if key not in taken)
    for name in names:
        if re.search(r"\$[\w\[\].{}]|[\x00-\x1f]", name, re.ASCII):
            raise UserError(
                f"Label Studio cannot show the label {name!r}: it takes $name for a variable, and "
                "refuses control characters. Spell it another way."
            )
        label = ElementTree.SubElement(
            control, "Label", value=name, background=colour(len(control))
        )
        if hotkey := next(hotkeys, None):
            label.set("hotkey", hotkey)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def colour(class_number: int) -> str:
    """Hues a golden angle apart stay distinct however many classes follow."""
    hue, value = (0.98 + class_number * 0.381966) % 1, (0.95, 0.7)[class_number // 8 % 2]
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, value)).hex()


def updated_schema(schema: Schema, controls: Mapping[str, Any], now: float) -> Schema:
    """The schema after Label Studio's parsed config. New classes join at the end."""
    rectangles = {tuple(c["to_name"]): n for n, c in controls.items() if c["type"] == "Rectangle"}
    box_controls = {
        name: control
        for name, control in controls.items()
        if control["type"] == "RectangleLabels"
        or (control["type"] == "Labels" and tuple(control["to_name"]) in rectangles)
    }
    image_tag, data_key = _the_image(box_controls)
    labels = [
        Label(
            name=attributes.get("value", spelling),
            alias=attributes.get("alias"),
            control=name,
            rectangle=rectangles[(image_tag,)] if control["type"] == "Labels" else None,
            predicted_values=parse_label_list(attributes.get("predicted_values", "")),
        )
        for name, control in box_controls.items()
        for spelling, attributes in control["labels_attrs"].items()
    ]
    if not labels:
        raise UserError(
            "The project's box control has no fixed labels. Add a <Label> for each class."
        )
    known = {name for c in schema.classes for name in (c.name, *c.former_names)}
    added = [
        KnownClass(name=name, added_at=now if schema.classes else 0)
        for name in dict.fromkeys(label.name for label in labels)
        if name not in known
    ]
    return Schema(
        image_tag=image_tag, data_key=data_key, labels=labels, classes=schema.classes + added
    )


def renamed(schema: Schema, old: str, new: str) -> Schema:
    """The class `old` is called `new`. A class that has that name already is merged into it."""
    schema = schema.model_copy(deep=True)
    if old not in schema.class_names or old == new:
        raise UserError(
            f"Name one of the classes, and a new name: {', '.join(schema.class_names)}."
        )
    kept = schema.classes[schema.class_names.index(old)]
    for other in schema.classes:
        if new in other.former_names:
            other.former_names.remove(new)
        if other.name == new:
            kept.former_names += other.former_names
            other.name, other.former_names = f"{new} (merged)", []
    kept.name, kept.former_names = new, [*kept.former_names, old]
    return schema


def _the_image(box_controls: Mapping[str, Any]) -> tuple[str, str]:
    """The name and data key of the one image that boxes are drawn on."""
    if not box_controls:
        raise UserError(
            "The project's labelling interface has no box control. Add <RectangleLabels>, or "
            "<Rectangle> with <Labels>, under Settings → Labeling Interface."
        )
    images = {
        (tag, image.get("value", "") if image["type"] == "Image" else "")
        for control in box_controls.values()
        for tag, image in zip(control["to_name"], control["inputs"], strict=False)
    }
    if len(images) != 1 or not all(key for _, key in images):
        raise UserError(
            "The project must draw its boxes on one <Image value=…> a task. Several images in a "
            "task are not supported: import one task for each."
        )
    return images.pop()
