"""Writes the reviewed images and their boxes as a self-contained COCO folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from backend.labels import read_labels
from backend.store.facts import Schema
from backend.workspace import Workspace
from ubt_core.data.coco import coco_document, write_coco
from ubt_core.data.images import write_portable_copy
from ubt_core.errors import UserError
from ubt_core.files import OUTPUT_MARKER, require_replaceable, staged
from ubt_core.progress import Progress, silent, tracked


@dataclass(frozen=True)
class Summary:
    images: int
    boxes: int
    notes: list[str]


def export_dataset(workspace: Workspace, out: Path, progress: Progress = silent) -> Summary:
    marker = out / OUTPUT_MARKER
    ours = {OUTPUT_MARKER, *marker.read_text().splitlines()} if marker.is_file() else set()
    require_replaceable(out, ours)
    with workspace.store() as store:
        labels, classes = read_labels(store), store.get(Schema).class_names
    if not labels:
        raise UserError("No image has been submitted yet, so there is nothing to export.")
    with staged(out) as draft:
        images = {}
        for label in tracked(labels, "Copying images", progress):
            image = label.example.image
            target = draft / "images" / image.name
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copyfile if image.portable else write_portable_copy)(image.path, target)
            images[label.task.id] = image, label.example.targets.boxes
        document = coco_document(classes, images, scores=False)
        write_coco(draft / "annotations/instances.json", document)
        files = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
        (draft / OUTPUT_MARKER).write_text("\n".join(files))
    return Summary(len(images), len(document["annotations"]), [])
