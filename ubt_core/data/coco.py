"""Reading and writing COCO files."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from ubt_core.boxes import Boxes
from ubt_core.data.images import ImageFile
from ubt_core.data.pool import Example, Targets
from ubt_core.errors import UserError
from ubt_core.files import read_json, staged

log = logging.getLogger(__name__)


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Record):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Record):
    id: str
    name: str
    supercategory: str | None = None


class _Annotation(_Record):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False
    score: float = 1.0


class _File(_Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(path: Path, images: Sequence[ImageFile]) -> tuple[list[str], list[Example]]:
    """The file's class names, and its labels on those of `images` that it lists."""
    coco = _parse(path)
    classes, class_of = _classes(coco)
    annotations = defaultdict(list)
    for annotation in coco.annotations:
        annotations[annotation.image_id].append(annotation)
    examples = []
    for entry, image in _locate(path, coco.images, images):
        size = _labelled_size(path, entry, image)
        own = annotations[entry.id]
        boxes = Boxes.from_pixel_xywh(
            [a.bbox for a in own],
            [class_of[a.category_id] for a in own],
            size,
            [a.score for a in own],
        )
        crowd = np.array([bool(a.iscrowd) for a in own], dtype=bool)
        if lost := len(boxes) - len(boxes.clipped()):
            log.warning("%s: left out %d boxes that are empty or off the image", image.name, lost)
        examples.append(Example(image, Targets(boxes[~crowd].clipped(), boxes[crowd].clipped())))
    return classes, examples


def coco_document(
    classes: Sequence[str], images: Mapping[int, tuple[ImageFile, Boxes]], *, scores: bool
) -> dict[str, Any]:
    """A COCO document of images by id. A class's id is its index plus one."""
    annotations: list[dict[str, Any]] = []
    for image_id, (image, boxes) in images.items():
        rows = zip(boxes.pixel_xywh(image.size).round(2), boxes.classes, boxes.scores, strict=True)
        for xywh, index, score in rows:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(index) + 1,
                    "bbox": xywh.tolist(),
                    "area": round(float(xywh[2] * xywh[3]), 2),
                    "iscrowd": 0,
                }
                | ({"score": round(float(score), 4)} if scores else {})
            )
    return {
        "info": {"description": "Predicted boxes" if scores else "Reviewed boxes"},
        "licenses": [],
        "images": [
            {"id": id_, "file_name": image.name, "width": image.size[0], "height": image.size[1]}
            for id_, (image, _) in images.items()
        ],
        "categories": [{"id": id_, "name": name} for id_, name in enumerate(classes, start=1)],
        "annotations": annotations,
    }


def write_coco(path: Path, document: Mapping[str, Any]) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(document))


def _parse(path: Path) -> _File:
    coco = read_json(path, _File, "a COCO detection file")
    image_ids = _unique(path, "image id", (image.id for image in coco.images))
    category_ids = _unique(path, "category id", (category.id for category in coco.categories))
    for annotation in coco.annotations:
        if annotation.image_id not in image_ids:
            raise UserError(
                f"{path}: a box is on image {annotation.image_id}, which is not listed."
            )
        if annotation.category_id not in category_ids:
            raise UserError(
                f"{path}: a box has category {annotation.category_id}, which is not listed."
            )
    return coco


def _unique(path: Path, what: str, values: Iterable[str]) -> set[str]:
    seen: set[str] = set()
    for value in values:
        if value in seen:
            raise UserError(f"{path} lists the {what} {value} twice. Keep one entry for it.")
        seen.add(value)
    return seen


def _classes(coco: _File) -> tuple[list[str], dict[str, int]]:
    """Class names and each category id's index, without parent categories that have no box."""
    used = {annotation.category_id for annotation in coco.annotations}
    parents = {c.supercategory for c in coco.categories if c.supercategory != c.name}
    kept = [c for c in coco.categories if c.id in used or c.name not in parents]
    names = list(dict.fromkeys(category.name for category in kept))
    return names, {category.id: names.index(category.name) for category in kept}


def _parts(name: str) -> tuple[str, ...]:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


def _locate(
    path: Path, entries: Sequence[_Image], images: Sequence[ImageFile]
) -> list[tuple[_Image, ImageFile]]:
    """Pair each entry with the image whose path is a tail of its own, or the other way round."""
    by_name = {_parts(image.name): image for image in images}
    by_tail = defaultdict(list)
    for parts, image in by_name.items():
        for start in range(1, len(parts)):
            by_tail[parts[start:]].append(image)
    pairs, missing = [], []
    for entry in entries:
        parts = _parts(entry.file_name)
        tails = (parts[start:] for start in range(len(parts)))
        matches = [by_name[tail] for tail in tails if tail in by_name][:1] or by_tail[parts]
        if len(matches) > 1:
            raise UserError(
                f"{path}: {entry.file_name} could be {matches[0].name} or {matches[1].name}. "
                "Give file names relative to the image folder."
            )
        if matches:
            pairs.append((entry, matches[0]))
        else:
            missing.append(entry.file_name)
    _unique(path, "image", (image.name for _, image in pairs))
    if missing and not pairs:
        raise UserError(
            f"None of the images in {path}, such as {missing[0]}, is in the image folder. "
            "Give the folder that its file names are relative to."
        )
    if missing:
        log.warning(
            "Left out %d labelled images that are missing or unreadable: %s",
            len(missing),
            ", ".join(missing[:5]),
        )
    return pairs


def _labelled_size(path: Path, entry: _Image, image: ImageFile) -> tuple[int, int]:
    """The size that the boxes refer to. A resized copy of the image still fits them."""
    if not entry.width or not entry.height:
        return image.size
    width, height = image.size
    if abs(entry.width / entry.height * height / width - 1) > 0.02:
        raise UserError(
            f"{path} gives {entry.file_name} as {entry.width:g} × {entry.height:g}, but it is "
            f"displayed as {width} × {height}. Its boxes must refer to the picture as displayed, "
            "after EXIF rotation."
        )
    return round(entry.width), round(entry.height)
