"""Reading and writing COCO files."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from ubt_core.data.formats.entries import (
    ENCLOSED,
    MODEL_LABELLED,
    ClassList,
    ClassName,
    Corners,
    Entry,
    ImageName,
    LabelFile,
    Record,
    Shape,
    enclosing,
    is_set,
    reason,
    turned,
)
from ubt_core.data.formats.examples import make_examples
from ubt_core.data.formats.split_names import split_named
from ubt_core.errors import UserError
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example
from ubt_core.utils.files import load_json, staged

XYXY_ABS = 0
"""The `bbox_mode` by which detectron2 marks a box given as two corners."""


def _id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


Id = Annotated[str, BeforeValidator(_id)]


class _Image(Record):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None
    split: str | None = None
    model_labelled: bool = False
    not_exhaustive_category_ids: list[Id] | None = None
    neg_category_ids: list[Id] | None = None


class _Category(Record):
    id: Id
    name: ClassName
    supercategory: str | None = None


class _Attributes(Record):
    rotation: float | None = None
    difficult: Any = None


class _Annotation(Record):
    category_id: Id
    bbox: list[float] | None = None
    bbox_mode: int | None = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    score: float | None = None


class _Outline(Record):
    segmentation: list[list[float]]


class _File(Record):
    images: list[Any]
    categories: list[_Category]
    annotations: list[Any]


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and len(_File.model_fields.keys() & document.keys()) > 1


def coco_entries(file: LabelFile, document: Any) -> list[Entry]:
    try:
        coco = _File.model_validate(document)
        by_image: dict[str, list[Any]] = {}
        for annotation in coco.annotations:
            if not isinstance(annotation, dict) or annotation.get("image_id") is None:
                raise ValueError("an annotation has no image_id, so any image may lack its box")
            by_image.setdefault(_id(annotation["image_id"]), []).append(annotation)
        names = _class_names(coco)
    except ValueError as error:
        raise UserError(f"{file.path} is not a COCO detection file: {reason(error)}.") from error
    classes = ClassList(tuple(dict.fromkeys(names.values())), file.path)
    images = [image if isinstance(image, dict) else {} for image in coco.images]
    uses = Counter(_id(image.get("id")) for image in images)
    entries = []
    for listed in images:
        name = listed.get("file_name") or listed.get("coco_url") or f"image {listed.get('id')}"
        entry = Entry(file, [ImageName(str(name).strip())], classes=classes)
        with entry.catching_faults():
            image = _Image.model_validate(listed)
            if uses[image.id] > 1 and image.id in by_image:
                raise ValueError(f"the image id {image.id} is listed twice")
            _read_image(entry, image, by_image.get(image.id, []), names)
        entries.append(entry)
    _require_width_and_height(file, entries)
    fault = "a box is on it, but it is not listed"
    unlisted = sorted(by_image.keys() - uses.keys())
    return entries + [Entry(file, [ImageName(f"image {id_}")], fault=fault) for id_ in unlisted]


def read_coco(
    path: Path, images: Sequence[ImageFile], *, scores: bool = False
) -> tuple[list[str], list[Example]]:
    """The file's class names, and its labels on those of `images` that it lists."""
    entries = coco_entries(LabelFile(path.parent, path.name), load_json(path))
    imported = make_examples(path, {"COCO": entries}, images, scores=scores)
    imported.warn()
    return imported.classes, imported.examples


def coco_document(
    classes: Sequence[str], images: Mapping[int, tuple[ImageFile, Boxes]], *, scores: bool
) -> dict[str, Any]:
    """A COCO document of images by id. A class's id is its index plus one."""
    annotations: list[dict[str, Any]] = []
    for image_id, (image, boxes) in images.items():
        columns = (boxes.pixel_xywh(image.size).round(2), boxes.classes, boxes.scores.round(4))
        for xywh, index, score in zip(*(column.tolist() for column in columns), strict=True):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": index + 1,
                    "bbox": xywh,
                    "area": round(xywh[2] * xywh[3], 2),
                    "iscrowd": 0,
                }
                | ({"score": score} if scores else {})
            )
    return {
        "info": {"description": "Predicted boxes" if scores else "Reviewed boxes"},
        "licenses": [],
        "images": [
            {"id": id_, "file_name": image.name, "width": image.size[0], "height": image.size[1]}
            | (time._asdict() if (time := image.video_time) else {})
            for id_, (image, _) in images.items()
        ],
        "categories": [{"id": id_, "name": name} for id_, name in enumerate(classes, start=1)],
        "annotations": annotations,
    }


def examples_document(classes: Sequence[str], examples: Sequence[Example]) -> dict[str, Any]:
    """A COCO document that also holds crowds, splits and the classes that nobody looked for."""
    images = {
        id_: (example.image, Boxes.join([example.targets.boxes, example.targets.ignored]))
        for id_, example in enumerate(examples, start=1)
    }
    document, end = coco_document(classes, images, scores=False), 0
    for example, image in zip(examples, document["images"], strict=True):
        targets = example.targets
        end += len(targets.boxes) + len(targets.ignored)
        for crowd in document["annotations"][end - len(targets.ignored) : end]:
            crowd["iscrowd"] = 1
        if example.split:
            image["split"] = example.split
        if targets.unknown_classes:
            image["not_exhaustive_category_ids"] = sorted(n + 1 for n in targets.unknown_classes)
    return document


def write_coco(path: Path, document: Mapping[str, Any]) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps(document))


def _class_names(coco: _File) -> dict[str, str]:
    """By id, without parent and background categories that have no box."""
    used = {_id(annotation.get("category_id")) for annotation in coco.annotations}
    parents = {c.supercategory for c in coco.categories if c.supercategory != c.name}
    kept: dict[str, _Category] = {}
    for category in coco.categories:
        is_parent = category.name in parents and category.supercategory != category.name
        is_filler = is_parent or category.name.strip("_").lower() == "background"
        if is_filler and category.id not in used:
            continue
        if kept.setdefault(category.id, category).name != category.name:
            raise ValueError(f"it lists the category id {category.id} twice, with two names")
    kinds = {(c.name, c.supercategory) for c in kept.values()}
    meanings = Counter(name for name, parent in kinds if parent not in (None, "", "none"))
    return {
        c.id: f"{c.name} ({c.supercategory})" if meanings[c.name] > 1 else c.name
        for c in kept.values()
    }


def _read_image(
    entry: Entry, image: _Image, annotations: Sequence[Any], names: Mapping[str, str]
) -> None:
    entry.set_size(image.width, image.height)
    entry.split = split_named(image.split or "")
    if image.model_labelled:
        raise ValueError(MODEL_LABELLED)
    for listed in annotations:
        annotation = _Annotation.model_validate(listed)
        if annotation.category_id not in names:
            raise ValueError(f"a box has category {annotation.category_id}, which is not listed")
        xyxy, ignored = _corners(annotation, listed), annotation.iscrowd or annotation.ignore
        if isinstance(listed.get("attributes"), dict):  # CVAT's
            attributes = _Attributes.model_validate(listed["attributes"])
            ignored = ignored or is_set(attributes.difficult)
            if attributes.rotation:
                xyxy = turned(xyxy, attributes.rotation)
                entry.remark(ENCLOSED)
        name = names[annotation.category_id]
        entry.shapes.append(Shape(name, xyxy, bool(ignored), annotation.score))
    unsearched = {names[id_] for id_ in image.not_exhaustive_category_ids or () if id_ in names}
    if image.neg_category_ids is not None:  # LVIS looks for only some classes on each image
        absent = {names.get(id_) for id_ in image.neg_category_ids}
        unsearched |= set(names.values()) - absent - {shape.name for shape in entry.shapes}
    entry.unsearched = tuple(unsearched)


def _corners(annotation: _Annotation, listed: Mapping[str, Any]) -> Corners:
    if not any(annotation.bbox or ()) and listed.get("segmentation"):
        polygons = _Outline.model_validate(listed).segmentation
        return enclosing([value for polygon in polygons for value in polygon])
    if not annotation.bbox or len(annotation.bbox) != 4:
        raise ValueError("a bbox must be four numbers: x, y, width and height")
    x, y, width, height = annotation.bbox
    if annotation.bbox_mode == XYXY_ABS:
        return x, y, width, height
    return x, y, x + width, y + height


def _require_width_and_height(file: LabelFile, entries: Sequence[Entry]) -> None:
    """Refuse a file whose boxes leave their images, unless they are read as two corners."""
    boxes = [(shape.xyxy, entry.size) for entry in entries if entry.size for shape in entry.shapes]
    outside = 0
    for (x, y, right, bottom), (width, height) in boxes:
        if not (x < right - x <= width + 1 and y < bottom - y <= height + 1):
            return
        outside += right > width + 1 or bottom > height + 1
    if outside > 1:
        raise UserError(
            f"{file.path} seems to give each bbox as two corners: {outside} boxes leave their "
            "image otherwise. COCO's bbox is x, y, width and height."
        )
