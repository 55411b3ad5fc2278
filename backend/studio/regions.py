"""Converting between our boxes and Label Studio's regions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from backend.store.records import Prefill
from backend.store.schema import Schema
from labelstudio_config import CLICK_CONTROL
from ubt_core.data.formats.regions import CROWD_PREFIX, enclosing_box, named_shapes
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Targets

MODEL_VERSION = "ubt"
"""Our title, `/setup` version and every prediction's: the queue's order needs them all equal."""
REGION_PREFIX = "ubt-"
CLICKED_PREFIX = "clicked-"
IMPORTED_PREFIX = "imported-"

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
    regions, offered, live = [], schema.offered(), schema.live_numbers()
    rows = zip(ids, boxes.pixel_xywh((100, 100)).tolist(), boxes.classes, boxes.scores, strict=True)
    for id_, (x, y, width, height), number, score in rows:
        if (counted := live[number]) is None or not (label := offered.get(counted)):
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
        value = place | {kind: [label.spelling]}
        regions.append(common | {"from_name": label.control, "type": kind, "value": value})
    return regions


def imported_regions(targets: Targets, schema: Schema) -> list[Region]:
    """Label Studio has no crowd boxes, so their ids mark them, and a note tells people."""
    boxes, crowds = (
        to_regions(part, [f"{prefix}{index}" for index in range(len(part))], schema, scores=False)
        for part, prefix in ((targets.boxes, IMPORTED_PREFIX), (targets.ignored, CROWD_PREFIX))
    )
    return boxes + [region | {"meta": {"text": ["crowd or difficult"]}} for region in crowds]


@dataclass(frozen=True)
class Reading:
    """An annotation's boxes with their regions, what was not a usable box, and the reasons."""

    boxes: Boxes
    regions: list[Region]
    crowds: Boxes
    classless: Boxes
    faults: list[str]
    is_unfinished: bool = False
    """Whether a click was left without a box, so that the rest of the image is not background."""


def regions_of(annotation: Mapping[str, Any]) -> list[Region]:
    """Label Studio's API stores whatever it is sent, so a result may hold anything."""
    result = annotation.get("result")
    items = result if isinstance(result, list | tuple) else []
    return [
        item for item in items if isinstance(item, dict) and isinstance(item.get("value"), dict)
    ]


def read_regions(annotation: Mapping[str, Any], schema: Schema, size: tuple[int, int]) -> Reading:
    """Read boxes on an image of `size`. A turned box becomes the upright one that encloses it."""
    numbers, live = schema.class_numbers(), schema.live_numbers()
    boxes, crowds, classless, regions, faults = [], [], [], [], []
    for region, names in named_shapes(regions_of(annotation)):
        if region.get("to_name", schema.image_tag) != schema.image_tag:
            continue
        xyxy = [min(max(edge, 0.0), 1.0) for edge in enclosing_box(region["value"], size)]
        number = next((numbers[name] for name in names if name in numbers), None)
        if not (xyxy[0] < xyxy[2] and xyxy[1] < xyxy[3]):
            faults.append("a box is empty or off the image")
        elif number is None:
            classless.append([*xyxy, 0])
            faults.append(
                f"a box has the unknown class {names[0]}" if names else "a box has no class"
            )
        elif (counted := live[number]) is None:
            continue
        elif str(region.get("id")).startswith(CROWD_PREFIX):
            crowds.append([*xyxy, counted])
        else:
            boxes.append([*xyxy, counted])
            regions.append(dict(region))
    is_unfinished = any(
        not any(left <= x <= right and top <= y <= bottom for left, top, right, bottom, _ in boxes)
        for x, y in leftover_points(annotation)
    )
    faults += ["a click was left without a box"] * is_unfinished
    return Reading(
        _from_rows(boxes), regions, _from_rows(crowds), _from_rows(classless), faults, is_unfinished
    )


def leftover_points(annotation: Mapping[str, Any]) -> list[tuple[float, float]]:
    """The click tool's points, in fractions. One stays if Submit came before its answer."""
    clicks = (r for r in regions_of(annotation) if r.get("from_name") == CLICK_CONTROL)
    corners = (
        enclosing_box(click["value"] | {"width": 0, "height": 0}, (1, 1)) for click in clicks
    )
    return [(x, y) for x, y, _, _ in corners]


def holds_only_clicks(annotation: Mapping[str, Any]) -> bool:
    """Whether it has clicks but no box. Such an image must not count as empty."""
    return bool(leftover_points(annotation)) and not named_shapes(regions_of(annotation))


def _from_rows(rows: Sequence[Sequence[float]]) -> Boxes:
    return Boxes.of([row[:4] for row in rows], [row[4] for row in rows])
