"""Records an annotation in the history, with the facts that are known only when it arrives."""

from dataclasses import replace

from backend.store.database import Store
from backend.store.history import Version
from backend.store.schema import Schema
from backend.studio.annotations import (
    Annotation,
    changed_at,
    created_at,
    effort,
    is_bulk,
    shown_prefill,
)
from backend.studio.client import Json
from backend.studio.regions import holds_only_clicks
from backend.studio.review_tab import reason_in
from backend.studio.searched import assumed, on_screen


def source_in(task: Json, schema: Schema) -> str:
    """The address of the task's image."""
    return str(task["data"].get(schema.data_key) or task["data"].get("$undefined$") or "")


def record(store: Store, schema: Schema, task: Json, annotation: Annotation, now: float) -> Version:
    """The annotation's version in the history, which is added if it is new."""
    known = versions_of(store, annotation)
    for version in known:
        if is_same(version.annotation, annotation):
            return version
    source = source_in(task, schema)
    digest, dhash = store.images.hashes(source)
    new = Version(
        annotation=annotation,
        task=task["id"],
        source=source,
        digest=digest,
        dhash=dhash,
        by_person=not (is_bulk(annotation) or holds_only_clicks(annotation)),
        submitted_at=changed_at(annotation),
        seen_at=now,
    )
    known = store.history.of_lineage(known[0].lineage) if known else _restored_from(store, new)
    if twin := next((v for v in reversed(known) if same_work(v.annotation, annotation)), None):
        # It was starred or restored, and nobody looked at the image again.
        twin = replace(twin, task=new.task, source=source, seen_at=now, gone_at=None, deleted=False)
        return store.history.add(replace(twin, annotation=annotation))
    earlier = [v for v in known if changed_at(v.annotation) <= changed_at(annotation)]
    new = replace(new, lineage=known[0].lineage if known else None)
    before = max(reversed(earlier), key=lambda v: changed_at(v.annotation), default=None)
    return store.history.add(_with_facts(store, schema, new, before, reason_in(task) or ""))


def versions_of(store: Store, annotation: Annotation) -> list[Version]:
    """The annotation's versions. The creation time must match too, as a new database reuses ids."""
    found = store.history.of_annotation(annotation["id"])
    return [v for v in found if created_at(v.annotation) == created_at(annotation)]


def same_work(first: Annotation, second: Annotation) -> bool:
    """Whether boxes and time are equal. The editor adds to `lead_time` at every Update."""
    return all((first.get(k) or None) == (second.get(k) or None) for k in ("result", "lead_time"))


def is_same(first: Annotation, second: Annotation) -> bool:
    starred_alike = bool(first.get("ground_truth")) == bool(second.get("ground_truth"))
    return starred_alike and same_work(first, second) and changed_at(first) == changed_at(second)


def _restored_from(store: Store, new: Version) -> list[Version]:
    """The version that this one restores. `ubt restore` puts its number in `import_id`."""
    old = store.history.get(new.annotation.get("import_id"))
    if not old or not same_work(old.annotation, new.annotation):
        return []
    return [old] if store.images.present_source(old.source, old.digest) == new.source else []


def _with_facts(
    store: Store, schema: Schema, new: Version, before: Version | None, reason: str
) -> Version:
    annotation, opened = new.annotation, before.annotation if before else None
    if before and changed_at(before.annotation) == changed_at(annotation):  # a label was renamed
        return replace(before, annotation=annotation, seen_at=new.seen_at, gone_at=None)
    if before:
        new = replace(new, searched=before.searched, shown=before.shown, effort=before.effort)
    if not annotation.get("lead_time") or (annotation.get("import_id") and not before):
        return new  # it was made elsewhere
    assert new.task is not None
    prefills = store.prefills.of_task(new.task)
    shown = next((prefill for prefill in prefills if prefill.id == new.shown), None)
    shown = shown or shown_prefill(annotation, prefills)
    if shown or not new.shown:  # else the prefill went with a deleted task
        new = replace(new, shown=shown.id if shown else None)
        new = replace(new, effort=effort(annotation, shown, schema))
    if opened and annotation["lead_time"] <= (opened.get("lead_time") or 0):  # a program's edit
        return new
    searched = on_screen(store, schema, annotation, opened, reason)
    if before and before.by_person:
        imported = store.images.imported_classes(new.source)
        searched.update(assumed(imported, schema) if before.searched is None else before.searched)
    return replace(new, searched=tuple(sorted(searched)))
