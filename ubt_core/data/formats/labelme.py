"""Reading LabelMe and X-AnyLabeling: one JSON file an image, in pixels."""

import math
from typing import Any

from pydantic import Field

from ubt_core.data.formats.entries import (
    CROWD_FLAGS,
    ENCLOSED,
    ClassName,
    Corners,
    Entry,
    ImageName,
    LabelFile,
    Record,
    Shape,
    enclosing,
    is_set,
)

WITHOUT_AREA = {"point", "points", "line", "linestrip"}
BY_CORNERS = {"rectangle", "polygon", "rotation", "oriented_rectangle", "quadrilateral", "cuboid"}


class _Shape(Record):
    label: ClassName
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: str | None = None
    flags: dict[str, Any] | None = None
    difficult: bool | None = None
    score: float | None = None


class _File(Record):
    shapes: list[_Shape]
    width: float | None = Field(None, alias="imageWidth")
    height: float | None = Field(None, alias="imageHeight")


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def labelme_entry(file: LabelFile, document: dict[str, Any]) -> Entry:
    """Read one file. Its own name is tried before `imagePath`, which renaming leaves outdated."""
    entry = Entry.named_after(file)
    if name := document.get("imagePath"):
        entry.names = [*entry.names, ImageName(str(name))]
    with entry.catching_faults():
        labels = _File.model_validate(document)
        entry.set_size(labels.width, labels.height)
        polygons = []
        for drawn in labels.shapes:
            kind = drawn.shape_type or "polygon"
            if kind in WITHOUT_AREA:
                entry.skip_shape(drawn.label)
            elif drawn.label == "__ignore__":
                entry.remark("an __ignore__ region was left out")
            elif drawn.label != "_background_":
                flags = (drawn.flags or {}).get
                ignored = drawn.difficult or any(is_set(flags(flag)) for flag in CROWD_FLAGS)
                shape = Shape(drawn.label, _corners(drawn, kind), ignored, drawn.score)
                if kind in ("polygon", "mask"):
                    polygons.append((drawn.group_id, shape))
                else:
                    entry.shapes.append(shape)
                if kind != "rectangle":
                    entry.remark(ENCLOSED)
        entry.add_polygons(polygons)
    return entry


def _corners(drawn: _Shape, kind: str) -> Corners:
    left, top, right, bottom = enclosing([value for point in drawn.points for value in point])
    if kind == "circle":  # its centre, then a point on it
        (x, y), radius = drawn.points[0], math.dist(*drawn.points[:2])
        return x - radius, y - radius, x + radius, y + radius
    if kind == "mask":  # its first and last pixel
        return left, top, right + 1, bottom + 1
    if kind not in BY_CORNERS:
        raise ValueError(f"the shape type {kind!r} is not known")
    return left, top, right, bottom
