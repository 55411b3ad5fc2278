"""YOLO labels: one text file an image, a line for each object, in fractions of the image."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from ubt_core.data.formats.entries import (
    ENCLOSED,
    MODEL_LABELLED,
    Entry,
    LabelFile,
    Shape,
    enclosing,
    number,
)
from ubt_core.data.formats.pairing import path_parts
from ubt_core.data.formats.split_names import split_named
from ubt_core.data.formats.yolo_config import Config, configs_by_folder, listed_under
from ubt_core.errors import UserError
from ubt_core.structures.boxes import Boxes
from ubt_core.utils.files import read_text

OTHER_FOLDERS = re.compile(r"(^|/)(ImageSets|runs/(detect|segment|pose|obb|val))/")
"""The folders of Pascal VOC's lists and of Ultralytics' predictions, which hold no labels."""

SPLIT_KEYS = ("test", "valid", "val", "train")
"""The last one that lists an image counts, so an image that is trained on is never held out."""
MODEL_LABELLED_KEY = "model_labelled"
"""The key in an export's `data.yaml` for the list of images that nobody has reviewed."""

Row = tuple[int, list[float]]
"""A line's number, and the numbers on it."""


def is_yolo_label(file: LabelFile, stems: Collection[str]) -> bool:
    """Whether a text file holds labels, and not a list or notes. `stems` are the images' stems."""
    stem = path_parts(file.name)[-1].removesuffix(".txt")
    if OTHER_FOLDERS.search(file.name):
        return False
    if stem == "classes" or stem.startswith("readme") or split_named(stem):
        return stem in stems and _holds_numbers(file.path)
    return stem in stems or _holds_numbers(file.path)


def yolo_entries(
    files: Sequence[LabelFile], names: Sequence[str], given: Config | None
) -> list[Entry]:
    """Class names come from the `given` file, else from files near the labels, else `names`."""
    root, folders = files[0].root, {file.name.rpartition("/")[0] for file in files}
    configs = dict.fromkeys(folders, given) if given else configs_by_folder(root, folders, names)
    classes = {folder: config.classes for folder, config in configs.items()}
    entries, rows = [Entry.named_after(file) for file in files], []
    for entry in entries:
        rows.append(_read_rows(entry))
    lines = [values for own in rows for _, values in own]
    have_keypoints, used = _have_keypoints(lines), {values[0] for values in lines}
    for entry, own in zip(entries, rows, strict=True):
        folder = entry.file.name.rpartition("/")[0]
        config = configs[folder]
        entry.relative, entry.classes = True, classes[folder]
        with entry.catching_faults():
            _read_shapes(entry, own, config, have_keypoints or "kpt_shape" in config.settings)
        if 0 not in used and 0 in config.names and len(config.names) in used:
            entry.remark("no line has class 0 and some are past the last, so all may be off by one")
    yamls = [config for config in configs.values() if config.settings]
    _apply_lists(entries, yamls[0] if yamls else None)
    return entries


def yolo_text(boxes: Boxes) -> str:
    corner, size = np.hsplit(boxes.pixel_xywh((1, 1)), 2)
    rows = zip(boxes.classes, np.hstack([corner + size / 2, size]).tolist(), strict=True)
    return "".join(f"{number} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for number, (x, y, w, h) in rows)


def _holds_numbers(path: Path) -> bool:
    if not path.is_file():
        return False
    return re.fullmatch(rb"[\s\d.eE+-]*", path.read_bytes().removeprefix(BOM_UTF8)) is not None


def _read_rows(entry: Entry) -> list[Row]:
    rows = []
    try:
        with entry.catching_faults():
            for line, text in enumerate(read_text(entry.file.path).splitlines(), start=1):
                if words := text.partition("#")[0].split():
                    rows.append(
                        (line, [number(word, f"each value on line {line}") for word in words])
                    )
    except UserError as error:
        entry.fault = str(error)
    return rows


def _have_keypoints(rows: Sequence[Sequence[float]]) -> bool:
    """Whether each box is followed by as many triples of x, y and visibility as every other."""
    return len({len(row) for row in rows}) == 1 and all(
        len(row) >= 8 and len(row) % 3 == 2 and {*row[7::3]} <= {0, 1, 2} for row in rows
    )


def _read_shapes(entry: Entry, rows: Sequence[Row], config: Config, pose: bool) -> None:
    """A box or a polygon, either of which may have a score after it, or a box with keypoints."""
    if not config.names:
        raise ValueError("it has no class names; put a data.yaml or classes.txt beside the labels")
    for line, (index, *values) in rows:
        if index not in config.names:
            raise ValueError(
                f"line {line}: there is no class {index:g} among the {len(config.names)} names"
            )
        values = values[:4] if pose else values
        if len(values) < 4:
            raise ValueError(
                f"line {line}: expected a class, then centre x and y, width and height"
            )
        if not -0.5 <= min(values) <= max(values) <= 1.5:
            raise ValueError(
                f"line {line}: coordinates must be fractions of the image, from 0 to 1"
            )
        score = values.pop() if len(values) % 2 else None
        if len(values) == 4:
            x, y, width, height = values
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        else:
            entry.remark(ENCLOSED)
        entry.shapes.append(Shape(config.names[int(index)], enclosing(values), score=score))


def _apply_lists(entries: Sequence[Entry], config: Config | None) -> None:
    """Give each entry its split, and refuse those that an export lists as model-labelled."""
    root, paths = entries[0].file.root, [path_parts(entry.names[0].text) for entry in entries]
    keys = listed_under((*SPLIT_KEYS, MODEL_LABELLED_KEY), root, config, paths)
    for entry, parts in zip(entries, paths, strict=True):
        listed = (keys.get(parts[:end]) for end in range(len(parts), -1, -1))
        key = next(filter(None, listed), "")
        entry.split = split_named(key)
        if key == MODEL_LABELLED_KEY:
            entry.fault = MODEL_LABELLED
        elif config and "train" in config.settings and not entry.split:
            entry.remark("the YAML file lists it in no split")
