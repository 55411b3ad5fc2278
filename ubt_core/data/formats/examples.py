"""Fitting the entries of label files to the images. A bad entry costs only its own image."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ubt_core.data.formats.entries import UNREADABLE, ClassList, Entry
from ubt_core.data.formats.pairing import Match, match_images
from ubt_core.data.formats.split_names import splits_of_paths
from ubt_core.data.formats.summary import NO_IMAGE, Imported
from ubt_core.data.images import SUFFIXES, too_many_boxes
from ubt_core.errors import UserError
from ubt_core.structures.boxes import Boxes, Floats
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import SPLITS, Example, Targets
from ubt_core.utils.files import find_files

ASPECT_TOLERANCE = 0.02
"""Resizing rounds each side to whole pixels."""


def make_examples(
    path: Path,
    entries: Mapping[str, Sequence[Entry]],
    images: Sequence[ImageFile],
    *,
    scores: bool = False,
) -> Imported:
    """`entries` are by format, and the first format that labels an image counts."""
    if not images:
        raise UserError("None of the images in the image folder can be read.")
    imported = Imported(path, image_count=len(images))
    by_name = {image.name: image for image in images}
    accepted: list[tuple[ImageFile, Entry, Floats]] = []
    formats = set()
    claimed = _claims(entries, images, imported)
    for (name, (kind, claims)), lies_in in zip(
        claimed.items(), splits_of_paths(claimed), strict=True
    ):
        formats.add(kind)
        splits = {entry.split for entry in claims if entry.split}
        if split := max(splits, key=SPLITS.index, default=lies_in):
            imported.splits[name] = split
        if len(splits) > 1:
            imported.remarks["it is in several splits, and stays out of training"].append(name)
        entry = next((entry for entry in claims if entry.fault), claims[0])
        try:
            if name not in by_name:
                raise ValueError("the image cannot be read")
            _require_agreement(claims)
            accepted.append((by_name[name], entry, _corners(entry, by_name[name])))
        except ValueError as error:
            imported.leave_out(name, entry, str(error))
    if not accepted:
        raise UserError(imported.why_nothing_came_in())

    imported.formats = [kind for kind in entries if kind in formats and kind != UNREADABLE]
    lists = list(_class_lists([entry for kind in imported.formats for entry in entries[kind]]))
    imported.class_files = list(dict.fromkeys(each.path for each in lists))
    drawn = (shape.name for _, entry, _ in accepted for shape in entry.shapes)
    imported.classes, numbers = _numbered([*(n for each in lists for n in each.names), *drawn])
    every = frozenset(numbers.values())
    undeclared = {id(each): every - {numbers[name] for name in each.names} for each in lists}
    for image, entry, xyxy in accepted:
        boxes, ignored = _boxes(entry, xyxy, numbers, scores)
        unknown = undeclared.get(id(entry.classes), frozenset()).difference(boxes.classes.tolist())
        unknown |= {numbers[name] for name in entry.unsearched if name in numbers}
        targets = Targets(boxes, ignored, unknown)
        imported.examples.append(Example(image, targets, imported.splits.get(image.name)))
        for remark in entry.remarks:
            imported.remarks[remark].append(image.name)
    return imported


def _claims(
    entries: Mapping[str, Sequence[Entry]], images: Sequence[ImageFile], imported: Imported
) -> dict[str, tuple[str, list[Entry]]]:
    """For each image's name: the format that counts, and its entries for that image."""
    folder = next((folder for image in images if (folder := _folder_of(image))), None)
    unreadable = find_files(folder, SUFFIXES) if folder else []  # their namesakes get no labels
    names = list(dict.fromkeys([*(image.name for image in images), *unreadable]))
    claims: dict[str, tuple[str, list[Entry]]] = {}
    for kind, own in entries.items():
        by_image: dict[str, list[Match]] = defaultdict(list)
        for match in match_images(own, names, folder or Path()) if own else ():
            if len(match.images) == 1:
                by_image[match.images[0]].append(match)
                continue
            entry, why = match.entry, match.entry.fault or NO_IMAGE
            if match.images:
                why = "it could be {} or {}; name it by its path".format(*match.images[:2])
            imported.leave_out(_name_of(entry), entry, why)
        for name, matches in by_image.items():
            best = min(match.choice for match in matches)
            chosen = [match.entry for match in matches if match.choice == best]
            if claims.setdefault(name, (kind, chosen))[0] != kind and kind != UNREADABLE:
                imported.remarks[f"its {claims[name][0]} labels count, not its {kind} ones"].append(
                    name
                )
            for match in matches:
                if match.choice != best:
                    imported.leave_out(_name_of(match.entry), match.entry, NO_IMAGE)
                elif match.entry.names[0].kind == "stem" and best > 1:
                    match.entry.remark("its label file has another name, and gives this one inside")
    return claims


def _folder_of(image: ImageFile) -> Path | None:
    """The image folder, unless the file is kept elsewhere, as a video's frames are."""
    path = image.path.absolute()
    is_inside = path.as_posix().endswith(f"/{image.name}")
    return path.parents[image.name.count("/")] if is_inside else None


def _name_of(entry: Entry) -> str:
    return entry.file.name if entry.names[0].kind == "stem" else entry.names[0].text


def _require_agreement(claims: Sequence[Entry]) -> None:
    for entry in claims:
        if entry.fault:
            raise ValueError(entry.fault)
        if entry is not claims[0] and set(entry.shapes) != set(claims[0].shapes):
            raise ValueError(f"it is labelled again, differently, in {entry.file.name}; keep one")


def _class_lists(entries: Sequence[Entry]) -> Iterator[ClassList]:
    """The distinct class lists. They are compared by identity, as entries share long lists."""
    yield from {id(entry.classes): entry.classes for entry in entries if entry.classes}.values()


def _numbered(spellings: Sequence[str]) -> tuple[list[str], dict[str, int]]:
    """The classes, and the number for each spelling. Spellings that look the same are one class."""
    classes: dict[str, int] = {}
    numbers = {}
    for spelling in dict.fromkeys(spellings):
        name = unicodedata.normalize("NFC", spelling).replace("\N{NO-BREAK SPACE}", " ")
        numbers[spelling] = classes.setdefault(name, len(classes))
    return list(classes), numbers


def _corners(entry: Entry, image: ImageFile) -> Floats:
    """The shapes in fractions of the image, unclipped. A resized copy of it still fits them."""
    if fault := too_many_boxes(len(entry.shapes)):
        raise ValueError(fault)
    width, height = size = entry.size or image.size
    if abs(width / height * image.size[1] / image.size[0] - 1) > ASPECT_TOLERANCE:
        raise ValueError(
            f"it is labelled at {width:g} × {height:g}, but is {image.size[0]} × {image.size[1]} "
            "as displayed, after any EXIF rotation"
        )
    xyxy = np.array([shape.xyxy for shape in entry.shapes], dtype=np.float64).reshape(-1, 2, 2)
    xyxy.sort(axis=1)
    if not entry.shapes:
        return xyxy.reshape(-1, 4)
    if not image.upright:
        entry.remark("it has an EXIF rotation, and its boxes were taken to be on it as displayed")
    if not entry.relative:
        if 0 < xyxy.max() <= 2 and xyxy.max() % 1 and (xyxy[:, 1] - xyxy[:, 0]).max() <= 1:
            raise ValueError("its boxes are in fractions of the image, and must be in pixels")
        if size != image.size:
            if (xyxy > np.add(size, 1)).any() and (xyxy <= np.add(image.size, 1)).all():
                raise ValueError(
                    f"its boxes fit the image, but not its size of {width:g} × {height:g}"
                )
            entry.remark("it was labelled at another size, so its boxes were scaled")
        xyxy /= size
    if ((xyxy[:, 0] > 1) | (xyxy[:, 1] < 0)).any():
        raise ValueError("a box lies off the image")
    return xyxy.reshape(-1, 4)


def _boxes(
    entry: Entry, xyxy: Floats, numbers: Mapping[str, int], scores: bool
) -> tuple[Boxes, Boxes]:
    """The targets, and the crowds."""
    shapes = entry.shapes
    given = [1.0 if shape.score is None else shape.score for shape in shapes] if scores else None
    boxes = Boxes.of(xyxy.clip(0, 1), [numbers[shape.name] for shape in shapes], given)
    has_area, ignored = boxes.areas > 0, np.array([shape.ignored for shape in shapes], dtype=bool)
    if len(set(shapes)) < len(shapes):
        entry.remark("it has the same box twice")
    if not has_area.all():
        entry.remark("a box with no area on the image was left out")
    if np.abs(boxes.xyxy - xyxy).max(initial=0) > 0.01:
        entry.remark("a box that runs off the image was clipped")
    if not scores and any(shape.score is not None and shape.score < 1 for shape in shapes):
        entry.remark("a box has a score, so a model may have drawn it")
    return boxes[has_area & ~ignored], boxes[has_area & ignored]
