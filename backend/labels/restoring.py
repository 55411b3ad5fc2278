"""Undoing deletions and edits in Label Studio, from the history in the store."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from backend.store.database import Store
from backend.store.facts import Link
from backend.store.history import Version
from backend.store.schema import Schema
from backend.studio.annotations import changed_at
from backend.studio.client import Json, Studio
from backend.studio.folder import TASKS_A_REQUEST
from backend.studio.project import open_embedded_project
from backend.studio.project_copy import recreate_project, was_deleted
from backend.studio.review_tab import REASON_KEY
from backend.studio.sync import sync
from backend.studio.versions import same_work
from backend.workspace import Workspace
from ubt_core.progress import Progress, batches, silent, stage, tracked

RUN_GAP_SECONDS = 600
"""Deletions that are at most this many seconds apart are undone together."""


@dataclass
class Plan:
    """What a restore will do.

    Attributes:
        tasks: The data of each task to add, by source.
        annotations: The deleted annotations to add, by the source that their image has now.
        edits: Each annotation's id in Label Studio, and the version to take it back to.
        held_out: The sources whose tasks must be held out again.
        relabelled: How many deleted annotations stay so, as their images were labelled again.
        earlier: When the last deletion was that the plan does not reach back to.
    """

    tasks: dict[str, Json] = field(default_factory=dict)
    annotations: dict[str, list[Version]] = field(default_factory=lambda: defaultdict(list))
    edits: dict[int, Version] = field(default_factory=dict)
    held_out: set[str] = field(default_factory=set)
    relabelled: int = 0
    earlier: float | None = None

    @property
    def annotation_count(self) -> int:
        return sum(map(len, self.annotations.values()))


def plan_undo(
    store: Store, since: float | None = None, *, edits: bool = False, task_ids: Collection[int] = ()
) -> Plan:
    """Undo the deletions, and with `edits` the edits too, since then or else in the latest run."""
    times = store.history.times_of_loss(task_ids, edits=edits)
    since = _start_of_last_run(times) if since is None else since
    plan = Plan(earlier=max((moment for moment in times if moment < since), default=None))
    lost: dict[int | None, list[Version]] = defaultdict(list)
    for version in store.history.gone_since(since):
        if (edits or version.deleted) and (not task_ids or version.task in task_ids):
            lost[version.lineage].append(version)
    for lineage, versions in lost.items():
        versions.sort(key=lambda version: (version.gone_at, changed_at(version.annotation)))
        wanted, family = versions[0 if edits else -1], store.history.of_lineage(lineage)
        if standing := next((version for version in family if version.gone_at is None), None):
            if edits and not same_work(standing.annotation, wanted.annotation):
                plan.edits[standing.annotation["id"]] = wanted
        elif not edits and _was_labelled_again(store, wanted):
            plan.relabelled += 1
        else:
            plan.annotations[store.images.present_source(wanted.source, wanted.digest)] += [wanted]
    add_missing_tasks(store, plan, since if not task_ids else math.inf)
    return plan


def add_missing_tasks(store: Store, plan: Plan, since: float = math.inf) -> None:
    """Add the tasks that the plan's annotations need, and all that were deleted `since`."""
    present, key = store.images.present_source, store.get(Schema).data_key
    deleted = {present(task.source, task.digest): task for task in store.history.deleted_tasks()}
    recent = [source for source, task in deleted.items() if task.deleted_at >= since]
    for source in (*recent, *plan.annotations):
        if not store.tasks.with_source(source):
            data = deleted[source].data if source in deleted else {}
            kept = {name: data[name] for name in data if name not in (REASON_KEY, "$undefined$")}
            plan.tasks[source] = kept | {key: source}


def carry_out(
    workspace: Workspace, studio: Studio, plan: Plan, progress: Progress = silent
) -> None:
    """Apply the plan in Label Studio. After an interruption, a new plan covers the rest."""
    members = studio.member_ids()

    def fields(version: Version) -> Json:
        author = version.annotation.get("completed_by")
        return _content(version) | ({"completed_by": author} if author in members else {})

    def to_import(source: str) -> Json:
        """Label Studio turns an imported annotation's `id` into its `import_id`."""
        annotations = [fields(v) | {"id": v.number} for v in plan.annotations.get(source, [])]
        return {"data": plan.tasks[source], "annotations": annotations}

    for batch in tracked(batches(list(plan.tasks), TASKS_A_REQUEST), "Restoring tasks", progress):
        studio.add_tasks(list(map(to_import, batch)))
    with workspace.store() as store:
        sources = [source for source in plan.annotations if source not in plan.tasks]
        for source in tracked(sources, "Restoring annotations", progress):
            task_ids = [task.id for task in store.tasks.with_source(source)]
            for version in plan.annotations[source]:
                task_id = next((id_ for id_ in task_ids if id_ == version.task), task_ids[0])
                studio.add_annotation(task_id, **fields(version), import_id=version.number)
        for annotation_id in tracked(list(plan.edits), "Undoing edits", progress):
            studio.update_annotation(annotation_id, **_content(plan.edits[annotation_id]))
        with stage("Syncing", progress):
            sync(workspace, studio, wait=True)
        for source in plan.held_out:
            for task in store.tasks.with_source(source):
                store.tasks.hold_out(task.id)
        store.note_change()


def restore_deleted_project(
    workspace: Workspace, url: str, progress: Progress = silent
) -> Plan | None:
    """If the project is gone, make it again with the tasks and the labels that it last had."""
    with workspace.store() as store:
        link, token = store.get(Link), workspace.secrets().studio_token
        if link.project is None or not was_deleted(studio := Studio(url, token, link.project)):
            return None
        began = time.time()
        studio = Studio(url, token, recreate_project(store, studio))
        if link.image_folder:
            open_embedded_project(workspace, url, [])
        workspace.requests.post("settings")  # the worker connects the model and the webhook
        sync(workspace, studio, full=True)  # which finds that every task is gone
        plan = plan_undo(store, began)
    carry_out(workspace, studio, plan, progress)
    return plan


def _content(version: Version) -> Json:
    """The fields to restore.

    Without `lead_time`, an accepted pre-fill would look like a bulk copy.
    """
    annotation = version.annotation
    return {
        "result": annotation.get("result") or [],
        "lead_time": annotation.get("lead_time"),
        "ground_truth": bool(annotation.get("ground_truth")),
    }


def _start_of_last_run(times: Sequence[float]) -> float:
    starts = (b for a, b in pairwise([-math.inf, *times]) if b - a > RUN_GAP_SECONDS)
    return max(starts, default=math.inf)


def _was_labelled_again(store: Store, deleted: Version) -> bool:
    """Whether another annotation of its image began only after it had gone."""
    first_seen: dict[int | None, Version] = {}
    for version in store.history.of_source(deleted.source):
        first_seen.setdefault(version.lineage, version)
    return any(
        other.by_person
        and other.seen_at >= (deleted.gone_at or 0)
        and other.submitted_at > deleted.submitted_at
        for other in first_seen.values()
    )
