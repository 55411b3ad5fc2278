"""Which of a task's annotations counts, and what its author was shown."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from backend.store.facts import Schema
from backend.store.records import Prefill, State
from backend.studio.regions import REGION_PREFIX, read_regions
from ubt_core.evaluation.edits import match

Annotation = dict[str, Any]


def changed_at(annotation: Annotation) -> float:
    return datetime.fromisoformat(annotation["updated_at"]).timestamp()


def is_bulk(annotation: Annotation) -> bool:
    """Whether it is a copy of a prediction, on which nobody spent any time."""
    if annotation.get("lead_time"):
        return False
    regions = annotation.get("result") or []
    if regions and all(str(region.get("id")).startswith(REGION_PREFIX) for region in regions):
        return True
    return bool(annotation.get("parent_prediction")) and all("score" in r for r in regions)


def settle(
    annotations: Sequence[Annotation], schema: Schema
) -> tuple[State, Annotation | None, bool]:
    """The task's state, the annotation that counts, and whether another disagrees with it.

    Ground truth counts, else the latest that a person submitted.
    """
    submitted = [a for a in annotations if not a.get("was_cancelled")]
    human = [a for a in submitted if not is_bulk(a)]
    if not human:
        return "unreviewed" if submitted else "skipped" if annotations else "open", None, False
    chosen = max(human, key=lambda a: (bool(a.get("ground_truth")), changed_at(a), a["id"]))
    return "labelled", chosen, any(_disagree(chosen, a, schema) for a in human if a is not chosen)


def shown_prefill(annotation: Annotation, prefills: Sequence[Prefill]) -> Prefill | None:
    """The prefill whose boxes it kept or, if it kept none, the one on offer when work began."""
    ids = [str(region.get("id")) for region in annotation.get("result") or []]
    for prefill in prefills:
        if any(id_.startswith(f"{REGION_PREFIX}{prefill.id}-") for id_ in ids):
            return prefill
    if not annotation.get("parent_prediction") and not annotation.get("draft_created_at"):
        return None
    submitted = datetime.fromisoformat(annotation["created_at"]).timestamp()
    began = submitted - (annotation.get("lead_time") or 0)
    return next((prefill for prefill in reversed(prefills) if prefill.published_at <= began), None)


def _disagree(first: Annotation, second: Annotation, schema: Schema) -> bool:
    ours, theirs = (
        read_regions(a.get("result") or [], schema, (1, 1)).boxes for a in (first, second)
    )
    return len(ours) != len(theirs) or not match(ours, theirs).all()
