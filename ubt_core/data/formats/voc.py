"""Reading Pascal VOC: one XML file an image, with inclusive corners that count from 1."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from ubt_core.data.formats.entries import (
    ENCLOSED,
    Entry,
    ImageName,
    LabelFile,
    Shape,
    is_set,
    number,
    turned,
)
from ubt_core.data.formats.split_names import split_named
from ubt_core.structures.targets import Split
from ubt_core.utils.files import read_text


def voc_entry(file: LabelFile, root: Element) -> Entry:
    """Read one file. Its own name is tried before `filename`, which renaming leaves outdated."""
    entry = Entry.named_after(file)
    if name := root.findtext("filename", "").strip():
        entry.names = [*entry.names, ImageName(name)]
    from_roboflow = "roboflow" in root.findtext("source/database", "")
    with entry.catching_faults():
        sides = ((side, root.findtext(f"size/{side}", "").strip()) for side in ("width", "height"))
        entry.set_size(*(number(text or "0", f"<{side}>") for side, text in sides))
        for thing in root.findall("object") or root.findall("objects/object"):
            entry.shapes.append(_shape(entry, thing, from_roboflow))
    return entry


def apply_image_sets(entries: Sequence[Entry]) -> None:
    """Give each entry the split that lists it in the `ImageSets/Main` beside its folder."""
    by_folder: dict[tuple[object, str], dict[str, Split]] = {}
    for entry in entries:
        folder, _, name = entry.file.name.rpartition("/")
        if (key := (entry.file.root, folder)) not in by_folder:
            lists = entry.file.path.resolve().parent.parent.glob("ImageSets/Main/*.txt")
            by_folder[key] = {
                line.strip(): split
                for path in sorted(lists, key=lambda path: path.stem != "train")
                if "_" not in path.stem and (split := split_named(path.stem))  # not `cat_val`
                for line in read_text(path).splitlines()
            }
        entry.split = by_folder[key].get(name.rpartition(".")[0])


def _shape(entry: Entry, thing: Element, from_roboflow: bool) -> Shape:
    if not (name := thing.findtext("name", "").strip()):
        raise ValueError("an object has no <name>")
    if (box := thing.find("robndbox")) is not None:  # roLabelImg's
        x, y, width, height, angle = _numbers(box, "cx", "cy", "w", "h", "angle")
        xyxy = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        degrees = math.degrees(angle)
    elif len(boxes := thing.findall("bndbox")) == 1:
        x0, y0, x1, y1 = _numbers(boxes[0], "xmin", "ymin", "xmax", "ymax")
        past = int(from_roboflow)  # it adds 1 to all four edges
        xyxy = min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1) - past, max(y0, y1) - past
        if max(x0, y0, x1, y1) <= 1 and x1 % 1:
            raise ValueError("its corners are fractions of the image, and must be pixels")
        rotation = thing.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
        degrees = number(rotation or "0", "the rotation")
    else:
        raise ValueError(f"an object must have one <bndbox>, and has {len(boxes)}")
    if degrees:
        xyxy = turned(xyxy, degrees)
        entry.remark(ENCLOSED)
    return Shape(name, xyxy, is_set(thing.findtext("difficult")))


def _numbers(box: Element, *tags: str) -> list[float]:
    return [number(box.findtext(tag), f"<{tag}>") for tag in tags]
