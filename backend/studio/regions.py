"""Between our boxes and Label Studio's regions, which are in percent and may be turned."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from backend.store.facts import Schema
from backend.store.records import Prefill
from ubt_core.boxes import Boxes

MODEL_VERSION = "ubt"
"""Our title, `/setup` version and every prediction's: the queue's order needs them all equal."""
REGION_PREFIX = "ubt-"

Region = dict[str, Any]


def prediction(prefill: Prefill, schema: Schema) -> dict[str, Any]:
    """A prefill as Label Studio takes it. Its score is the place in the queue, low first."""
    ids = [region_id(prefill, index) for index in range(prefill.shown_count)]
    result = to_regions(prefill.shown, ids, schema, scores=True)
    return {"result": result, "score": prefill.priority, "model_version": MODEL_VERSION}


def region_id(prefill: Prefill, index: int) -> str:
    return f"{REGION_PREFIX}{prefill.id}-{index}"


def to_regions(boxes: Boxes, ids: Sequence[str], schema: Schema, *, scores: bool) -> list[Region]:
    """Boxes of classes that the interface no longer offers are left out."""
    regions, offered = [], schema.offered()
    rows = zip(ids, boxes.pixel_xywh((100, 100)).tolist(), boxes.classes, boxes.scores, strict=True)
    for id_, (x, y, width, height), number, score in rows:
        if not (label := offered.get(number)):
            continue
        place = {"x": x, "y": y, "width": width, "height": height, "rotation": 0}
        common = {"id": id_, "to_name": schema.image_tag} | (
            {"score": float(score)} if scores else {}
        )
        kind = "labels" if label.rectangle else "rectanglelabels"
        if label.rectangle:
            regions.append(
                common | {"from_name": label.rectangle, "type": "rectangle", "value": place}
            )
        value = place | {kind: [label.alias or label.name]}
        regions.append(common | {"from_name": label.control, "type": kind, "value": value})
    return regions


@dataclass(frozen=True)
class Reading:
    """An annotation's usable boxes with their region ids, and what could not be used."""

    boxes: Boxes
    ids: list[str]
    classless: Boxes
    faults: list[str]


def read_regions(result: Sequence[Region], schema: Schema, size: tuple[int, int]) -> Reading:
    """Read boxes on an image of `size`. A turned box becomes the upright one that encloses it."""
    numbers = schema.class_numbers()
    boxes, ids, classless, faults = [], [], [], []
    for id_, value in _boxes_in(result, schema):
        names = value.get("rectanglelabels") or value.get("labels") or []
        number = next((numbers[name] for name in names if name in numbers), None)
        box = Boxes.of(_enclosing(value, size), [number or 0]).clipped()
        if not len(box):
            faults.append("a box is empty or off the image")
        elif number is None:
            classless.append(box)
            faults.append(
                f"a box has the unknown class {names[0]!r}" if names else "a box has no class"
            )
        else:
            boxes.append(box)
            ids.append(id_)
    return Reading(Boxes.join(boxes), ids, Boxes.join(classless), faults)


def _boxes_in(result: Sequence[Region], schema: Schema) -> list[tuple[str, dict[str, Any]]]:
    """Each box's id and value. A `Rectangle` and its `Labels` are two items with one id."""
    values = [(r, r["value"]) for r in result if isinstance(r.get("value"), dict)]
    names: dict[object, list[str]] = defaultdict(list)
    for region, value in values:
        if region.get("type") == "labels" and region.get("id"):
            names[region["id"]] += value.get("labels") or []
    return [
        (str(region.get("id", "")), {"labels": names[region.get("id")]} | value)
        for region, value in values
        if region.get("type") in ("rectangle", "rectanglelabels")
        and region.get("to_name", schema.image_tag) == schema.image_tag
    ]


def _enclosing(value: Mapping[str, Any], size: tuple[int, int]) -> list[float]:
    """Label Studio turns a box clockwise about its first corner, in pixels."""
    try:
        x, y, width, height = (float(value[key]) / 100 for key in ("x", "y", "width", "height"))
        angle = math.radians(float(value.get("rotation") or 0))
    except (KeyError, TypeError, ValueError):
        return [0, 0, 0, 0]
    cos, sin = math.cos(angle), math.sin(angle)
    sides = np.array([[0, 0], [width, 0], [0, height], [width, height]]) * size
    corners = sides @ [[cos, sin], [-sin, cos]] / size + (x, y)
    return [*corners.min(0), *corners.max(0)]
