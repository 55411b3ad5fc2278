"""Which of a task's annotations counts, and what its author was shown."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import numpy as np

from backend.store.efforts import Effort
from backend.store.history import Version
from backend.store.records import Prefill
from backend.store.schema import Schema
from backend.studio.regions import (
    CLICKED_PREFIX,
    IMPORTED_PREFIX,
    REGION_PREFIX,
    Reading,
    read_regions,
    region_id,
    regions_of,
)
from ubt_core.data.images import too_many_boxes
from ubt_core.evaluation.edits import match

Annotation = dict[str, Any]
Origin = Literal["drawn", "corrected", "accepted", "clicked", "imported"]

EDITOR_ORIGINS: dict[str, Origin] = {"prediction": "accepted", "prediction-changed": "corrected"}
UNTOUCHED_IOU = 0.999
"""The editor rounds coordinates a little."""


def changed_at(annotation: Annotation) -> float:
    return datetime.fromisoformat(annotation["updated_at"]).timestamp()


def created_at(annotation: Annotation) -> float:
    return datetime.fromisoformat(annotation["created_at"]).timestamp()


def opened_at(annotation: Annotation, before: Annotation | None = None) -> float:
    """The earliest time at which its author can have opened the task.

    For an Update, give the annotation as it was `before`.
    """
    seconds: float = annotation.get("lead_time") or 0
    if before:
        return changed_at(annotation) - seconds + (before.get("lead_time") or 0)
    return created_at(annotation) - seconds


def is_bulk(annotation: Annotation) -> bool:
    """Whether it is a copy of a prediction or an annotation, on which nobody spent any time."""
    if annotation.get("lead_time"):
        return False
    regions = regions_of(annotation)
    if regions and all(str(region.get("id")).startswith(REGION_PREFIX) for region in regions):
        return True
    return bool(annotation.get("parent_prediction") or annotation.get("parent_annotation"))


def settle(versions: Sequence[Version], schema: Schema) -> tuple[Version | None, bool]:
    """The annotation that counts, and whether another disagrees with it.

    Ground truth counts, else the latest that a person submitted.
    """

    def rank(version: Version) -> tuple[bool, float, int]:
        annotation = version.annotation
        return bool(annotation.get("ground_truth")), version.submitted_at, annotation["id"]

    if not (human := sorted((version for version in versions if version.by_person), key=rank)):
        return None, False
    *others, chosen = human
    return chosen, any(disagree(chosen.annotation, other.annotation, schema) for other in others)


def shown_prefill(annotation: Annotation, prefills: Sequence[Prefill]) -> Prefill | None:
    """The prefill whose boxes it kept or, if it kept none, the one on offer when work began."""
    ids = [str(region.get("id")) for region in regions_of(annotation)]
    for prefill in prefills:
        if any(id_.startswith(f"{REGION_PREFIX}{prefill.id}-") for id_ in ids):
            return prefill
    if not annotation.get("parent_prediction") and not annotation.get("draft_created_at"):
        return None
    began = opened_at(annotation)
    return next((prefill for prefill in reversed(prefills) if prefill.published_at <= began), None)


def was_revisited(annotation: Annotation) -> bool:
    """Whether someone pressed Update on it after it was first submitted."""
    return changed_at(annotation) - created_at(annotation) > 1


def origins(reading: Reading, shown: Prefill | None) -> list[Origin]:
    """The origin of each box. Our record of what was shown overrides the editor's `origin`."""
    index_of = {region_id(shown, i): i for i in range(shown.shown_count)} if shown else {}
    found: list[Origin] = []
    for place, region in enumerate(reading.regions):
        id_ = str(region.get("id"))
        if shown and (index := index_of.get(id_)) is not None:
            still = np.allclose(reading.boxes.xyxy[place], shown.boxes.xyxy[index], 0, 1e-4)
            same = still and reading.boxes.classes[place] == shown.boxes.classes[index]
            found.append("accepted" if same else "corrected")
        elif id_.startswith(CLICKED_PREFIX):
            found.append("clicked")
        elif id_.startswith(IMPORTED_PREFIX):
            found.append("imported")
        else:
            found.append(EDITOR_ORIGINS.get(str(region.get("origin")), "drawn"))
    return found


def effort(annotation: Annotation, shown: Prefill | None, schema: Schema) -> Effort:
    """A pre-filled box counts as kept only if that very region was submitted."""
    reading = read_regions(annotation, schema, (1, 1))
    place_of = {str(region.get("id")): place for place, region in enumerate(reading.regions)}
    offered = range(shown.shown_count if shown else 0)
    overlaps = [
        match(schema.live_boxes(shown.boxes[index : index + 1]), reading.boxes[at : at + 1]).sum()
        for index in offered
        if shown and (at := place_of.get(region_id(shown, index))) is not None
    ]
    return Effort(
        shown=len(offered),
        kept=sum(1 for iou in overlaps if iou),
        adjusted=sum(1 for iou in overlaps if 0 < iou < UNTOUCHED_IOU),
        submitted=len(reading.boxes),
        seconds=annotation["lead_time"],
        clicked=sum(id_.startswith(CLICKED_PREFIX) for id_ in place_of),
    )


def disagree(first: Annotation, second: Annotation, schema: Schema) -> bool:
    ours, theirs = (read_regions(each, schema, (1, 1)).boxes for each in (first, second))
    if len(ours) != len(theirs):
        return True
    return not too_many_boxes(len(ours)) and not match(ours, theirs).all()
