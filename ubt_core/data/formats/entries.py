"""What every reader returns: one image's labels as a file gives them, before any image is found."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from ubt_core.structures.targets import Split

Corners = tuple[float, float, float, float]
ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

UNREADABLE = "unreadable"
"""In place of a format, for a file that has none."""
CROWD_FLAGS = ("iscrowd", "difficult", "ignore")
MODEL_LABELLED = "a model labelled it, and nobody reviewed it"
ENCLOSED = "a shape that is not an upright box became the box that encloses it"


class Record(BaseModel):
    """A part of a JSON file. Other keys are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class LabelFile(NamedTuple):
    """A file, by the folder that was searched and its path below that."""

    root: Path
    name: str

    @property
    def path(self) -> Path:
        return self.root / self.name


class ImageName(NamedTuple):
    """How a file names an image: by its path, that less its suffix, or as a server stored it."""

    text: str
    kind: Literal["path", "stem", "upload"] = "path"


class ClassList(NamedTuple):
    """The classes that a file declares, which are those that were looked for."""

    names: tuple[str, ...]
    path: Path | None


class Shape(NamedTuple):
    """An object's class and the upright box around it. A crowd is `ignored`."""

    name: str
    xyxy: Corners
    ignored: bool = False
    score: float | None = None


@dataclass(slots=True)
class Entry:
    """One image's labels.

    Attributes:
        names: What the image may be called, likeliest first.
        size: The width and height of the picture that was labelled, if the file gives them.
        relative: Whether the shapes are in fractions of the picture, and not in pixels.
        unsearched: Classes whose objects on this image may have no box.
        remarks: What the summary should say of how it was read.
        fault: Why it cannot be used.
    """

    file: LabelFile
    names: Sequence[ImageName]
    shapes: list[Shape] = field(default_factory=list)
    size: tuple[float, float] | None = None
    relative: bool = False
    split: Split | None = None
    classes: ClassList | None = None
    unsearched: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    fault: str | None = None

    @classmethod
    def named_after(cls, file: LabelFile) -> "Entry":
        """For a file that labels one image: `a.txt` and `a.jpg.txt` both label `a.jpg`."""
        stem = file.name.rpartition(".")[0]
        return cls(file, [ImageName(stem, "stem"), ImageName(stem)])

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.fault = self.fault or reason(error)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks += (text,)

    def set_size(self, width: float | None, height: float | None) -> None:
        """Set the labelled size, unless it is 0 or -1, which tools write for unknown."""
        if width and height and width > 0 and height > 0:
            self.size = width, height

    def add_polygons(self, parts: Iterable[tuple[object, Shape]]) -> None:
        """Each comes with its group, or None. Parts with one group and class are one object."""
        objects: dict[object, list[Shape]] = {}
        for index, (group, shape) in enumerate(parts):
            objects.setdefault(index if group is None else (group, shape.name), []).append(shape)
            self.remark(ENCLOSED)
        for shapes in objects.values():
            xyxy = enclosing([value for shape in shapes for value in shape.xyxy])
            self.shapes.append(shapes[0]._replace(xyxy=xyxy))

    def skip_shape(self, name: str) -> None:
        """Leave out a point or a line, and mark its class as not exhaustively labelled."""
        self.unsearched += (name,)
        self.remark("a shape with no box, such as a point or a line, was left out")


def reason(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    fault = error.errors()[0]
    text = "it must be a JSON object" if fault["type"] == "model_type" else fault["msg"]
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {text[0].lower()}{text[1:]}" if place else text


def number(text: str | None, what: str) -> float:
    if text is None:
        raise ValueError(f"{what} is missing")
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{what} must be a number, and is {text.strip()[:40]!r}")


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def enclosing(points: Sequence[float]) -> Corners:
    """The box around points given as x, y, x, y, …"""
    if len(points) < 4 or len(points) % 2:
        raise ValueError("a shape needs two or more points, each with an x and a y")
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def turned(xyxy: Corners, degrees: float, *, ellipse: bool = False) -> Corners:
    """The upright box around a box, or the ellipse in it, that is turned about its centre."""
    left, top, right, bottom = xyxy
    x, y, a, b = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = (
        math.hypot(u, v) if ellipse else abs(u) + abs(v)
        for u, v in ((a * cos, b * sin), (a * sin, b * cos))
    )
    return x - across, y - down, x + across, y + down
