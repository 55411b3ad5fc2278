"""A snapshot of a workspace, which is all that the status page and `ubt status` show."""

import time
from dataclasses import dataclass
from typing import Any

from backend.monitoring.advice import Advice, advise, advise_at_the_end, recent_gain
from backend.monitoring.finishing import FinishingStatus, read_finishing
from backend.monitoring.health import how_to_restart, lack_of_room
from backend.monitoring.heartbeat import WorkerState, last_beat, worker_state
from backend.monitoring.reporting import IDLE
from backend.monitoring.scores import LEANING, ClassRow, RecentScores, class_rows, recent_scores
from backend.monitoring.workload import Workload, read_workload
from backend.store.database import Store
from backend.store.efforts import Effort
from backend.store.facts import Activity, Controls, Link, Problems, SyncMark
from backend.store.learning import Ablation, Round, Served
from backend.store.schema import Schema
from backend.utils.wording import ago, counted
from backend.workspace import Workspace
from ubt_core.evaluation.estimates import Metrics
from ubt_core.evaluation.scores import Scores

SPANS = 20
STALE_SECONDS = 60
"""A sync runs every few seconds, so one this old means that syncing is failing."""


@dataclass(frozen=True)
class Status:
    """All that the store held at one moment, and the worker's state then.

    Attributes:
        activity: What the worker is doing now. One that does not run is doing nothing.
        is_current: Whether the counts follow Label Studio, to within a minute.
        validated_round: The last model, up to the served one, with scores on held-out images.
        efforts: For each span of the job: its end, its sums, and whether of control images.
    """

    worker: WorkerState
    link: Link
    activity: Activity
    controls: Controls
    served: Served
    problems: list[str]
    schema: Schema
    workload: Workload
    unreadable: dict[str, str]
    in_review: int
    synced_at: float | None
    is_current: bool
    last_round: Round | None
    served_round: Round | None
    validated_round: Round | None
    efforts: list[tuple[int, Effort, bool]]
    recent: RecentScores | None
    classes: list[ClassRow]
    ablation: Ablation
    finishing: FinishingStatus
    advice: Advice

    @property
    def running(self) -> bool:
        return self.worker != "stopped"

    @property
    def finished(self) -> bool:
        return self.is_current and self.workload.is_done and not self.in_review

    @property
    def held_out(self) -> Metrics | None:
        return self.validated_round.metrics if self.validated_round else None

    @property
    def model_origin(self) -> str:
        if not (model := self.served_round):
            return "none yet"
        source = counted(model.labels_seen, "image") if model.labels_seen else "another project"
        return f"from {source}, {ago(model.finished_at)}"

    @property
    def whole_job(self) -> Effort:
        return Effort.total([effort for _, effort, _ in self.efforts])

    @property
    def lately(self) -> Effort:
        """The effort on the latest images, without the held-out ones."""
        return Effort.total([effort for _, effort, held in self.efforts if not held][-2:])

    @property
    def control(self) -> Effort:
        return Effort.total([effort for _, effort, held in self.efforts if held])

    @property
    def doing(self) -> str:
        if self.activity.stage != IDLE:
            return self.activity.stage
        if self.finishing.stage == "estimating":
            return "Predicting on the open images"
        if self.finishing.unpublished:
            return "Updating Label Studio"
        if self.controls.paused:
            return "Paused"
        return "Waiting for labels" if self.workload.in_queue else IDLE

    @property
    def notes(self) -> list[str]:
        """What explains `doing`, and how far the model lags behind the labels."""
        notes = []
        if not self.running:
            notes.append(
                f"The counts are from the last sync, {ago(self.synced_at)}. "
                + how_to_restart(self.link)
            )
        if self.controls.paused:
            notes.append("Training is paused. Annotators still get the present model's boxes.")
        if not self.last_round:
            notes.append("Training starts once a submitted image has a box.")
        elif (unseen := self.workload.labelled - self.last_round.labels_seen) > 0:
            notes.append(f"The model has yet to learn from {counted(unseen, 'new label')}.")
        if held := self.controls.held_version:
            notes.append(f"Rolled back to model {held}. Newer models wait until you release it.")
        if arriving := self.workload.arriving:
            notes.append(f"Still adding {counted(arriving, 'image')}.")
        return notes

    def as_json(self) -> dict[str, Any]:
        last, recent = self.last_round, self.recent
        studio = {"url": self.link.studio_url, "project": self.link.project}
        model = last and {"version": self.served.version, "labels_seen": last.labels_seen}
        by_class = {row.name: _scores_json(row.scores) for row in self.classes if row.scores}
        return {
            "running": self.running,
            "worker": self.worker,
            "finished": self.finished,
            "studio": studio if self.link.studio_url else None,
            "model": model,
            "backend_url": self.link.local_url,
            "activity": self.activity.model_dump() | {"stage": self.doing},
            **self.controls.model_dump(),
            "notes": self.notes,
            "problems": self.problems,
            "classes": [row.name for row in self.classes],
            "tasks": self.workload.tasks,
            "unreadable": self.unreadable,
            "in_review": self.in_review,
            "synced_at": self.synced_at,
            "last_round": last and last.model_dump(include={"number", "finished_at", "refusal"}),
            "edits_saved": self.whole_job.edits_saved,
            "strict_edits_saved": self.whole_job.strict_edits_saved,
            "boxes": self.boxes,
            "scores": recent
            and _scores_json(recent.overall) | {"by_class": by_class, "leaning": LEANING},
            "held_out": self.held_out and self.held_out.model_dump(exclude={"by_image"}),
            "finishing": self.finishing.as_json(),
            "advice": self.advice.sentences,
        }

    @property
    def boxes(self) -> dict[str, int]:
        """How many of the submitted boxes were pre-filled, clicked and drawn."""
        job = self.whole_job
        return {"prefilled": job.kept, "clicked": job.clicked, "drawn": job.drawn}


def read_status(workspace: Workspace, store: Store) -> Status:
    worker = worker_state(workspace)
    with store.snapshot():
        schema, served, last = store.get(Schema), store.get(Served), store.last_round()
        served_round, synced_at = store.round(served.version), store.get(SyncMark).synced_at
        workload, in_review = read_workload(store, schema), len(store.tasks.in_review())
        recent, finishing = recent_scores(store, schema), read_finishing(store)
        validated = store.overview.validated_round(served.version or 0)
        classes = class_rows(store, schema, recent, validated)
        is_current = worker == "running" and time.time() - (synced_at or 0) < STALE_SECONDS

        if workload.in_queue:
            gain = recent_gain(store, validated)
            advice = advise(workload, finishing, recent.overall if recent else None, classes, gain)
        else:
            advice = advise_at_the_end(workload, in_review, None if is_current else ago(synced_at))

        problems = [] if worker == "stopped" else list(store.get(Problems).by_part.values())
        if worker == "unresponsive":
            problems.append(
                f"The worker last answered {ago(last_beat(workspace))}, so nothing is learned or "
                f"synced. Labels are safe in Label Studio. {how_to_restart(store.get(Link))}"
            )
        elif worker == "running" and synced_at and not is_current:
            problems.append(f"Label Studio was last read {ago(synced_at)}, so the counts are old.")
        problems += filter(None, [lack_of_room(workspace.root), *_model_problems(served, last)])

        return Status(
            worker=worker,
            link=store.get(Link),
            activity=store.get(Activity) if worker == "running" else _NOT_WORKING[worker],
            controls=store.get(Controls),
            served=served,
            problems=problems,
            schema=schema,
            workload=workload,
            unreadable=store.images.problems(),
            in_review=in_review,
            synced_at=synced_at,
            is_current=is_current,
            last_round=last,
            served_round=served_round,
            validated_round=validated,
            efforts=store.efforts.over_time(SPANS),
            recent=recent,
            classes=classes,
            ablation=store.get(Ablation),
            finishing=finishing,
            advice=advice,
        )


_NOT_WORKING = {
    "stopped": Activity(stage="Stopped"),
    "starting": Activity(stage="Starting"),
    "unresponsive": Activity(stage="The worker does not answer"),
}


def _model_problems(served: Served, last: Round | None) -> list[str]:
    problems = []
    if served.capped:
        problems.append(
            f"On {counted(served.capped, 'image')} the model found more boxes than a pre-fill "
            "holds, so only the likeliest are shown. Cut such images into tiles."
        )
    if last and last.refusal:
        problems.append(
            f"Model {last.number} was turned down: {last.refusal}. If that goes on, check the "
            "latest labels."
        )
    return problems


def _scores_json(scores: Scores) -> dict[str, Any]:
    shares = {"precision": scores.precision, "recall": scores.recall}
    return scores._asdict() | {name: share and share.value for name, share in shares.items()}
