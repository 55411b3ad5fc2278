"""Where `ubt finish` stands, in figures and in words."""

import time
from dataclasses import dataclass
from typing import Any

from backend.store.database import Store
from backend.store.finishing import UNDER_WAY, Run
from backend.utils.wording import ago, counted, duration

OLD_SECONDS = 120


@dataclass(frozen=True)
class FinishingStatus:
    """The latest run of `ubt finish`, and the accepted ones.

    Attributes:
        latest: The last run, unless it was undone.
        accepted: Each accepted run, with the images that still have its boxes.
        predicted_share: How far the latest run's model has got through the open images.
        audit_left: The audit's images that people have yet to label.
        unpublished: The tasks that Label Studio has yet to be told about.
    """

    latest: Run | None
    accepted: list[tuple[Run, int]]
    predicted_share: float
    audit_left: int
    unpublished: int

    @property
    def stage(self) -> str | None:
        return self.latest.stage if self.latest else None

    @property
    def is_under_way(self) -> bool:
        return self.stage in UNDER_WAY

    @property
    def sentences(self) -> list[str]:
        sentences = self.latest_sentences
        for run, count in self.accepted:
            sentences.append(f"Accepted at {run.wanted}: {counted(count, 'model-labelled image')}.")
            sentences += [run.verdict.summary] if run.verdict else []
        if self.unpublished:
            sentences.append(f"Yet to update in Label Studio: {counted(self.unpublished, 'task')}.")
        return sentences

    def as_json(self) -> dict[str, Any] | None:
        if not self.latest and not self.accepted:
            return None
        return {
            "latest": self.latest and _run_json(self.latest) | {"audit_left": self.audit_left},
            "accepted": [_run_json(run) | {"images": count} for run, count in self.accepted],
            "unpublished": self.unpublished,
        }

    @property
    def latest_sentences(self) -> list[str]:
        """The sentences about the latest run, unless it was accepted."""
        if not (run := self.latest):
            return []
        match run.stage:
            case "estimating" if run.approved:
                return [f"Drawing the audit for {run.wanted}."]
            case "estimating":
                share = self.predicted_share
                left = (time.time() - run.began_at) * (1 - share) / share if share else 0
                return [
                    f"Estimating for {run.wanted}. The model has predicted on {share:.0%} of the "
                    "open images" + (f", with about {duration(left)} to go." if left > 5 else ".")
                ]
            case "estimated":
                return [_estimate(run), *_age(run.planned_at)]
            case "auditing":
                return [
                    f"Audit for {run.wanted}: {run.audit_size - self.audit_left:,} of "
                    f"{counted(run.audit_size, 'image')} done. If it passes, the model takes "
                    f"{run.unopened:,} more.",
                    "Label Studio serves the audit first, without boxes. Label those images as "
                    "usual, and skip none: a skip counts against the model.",
                ]
            case "refused":
                outcome = ["The audit failed, so nothing was accepted."] if run.verdict else []
                return [*outcome, run.reason, *_age(run.judged_at or run.planned_at)]
        return []


def read_finishing(store: Store) -> FinishingStatus:
    finishing = store.finishing
    run = finishing.latest()
    stage = run and run.stage
    return FinishingStatus(
        latest=None if stage == "undone" else run,
        accepted=[(each, finishing.withheld_count(each)) for each in finishing.accepted_runs()],
        predicted_share=(
            store.overview.share_of_open_through(run.predicted_through)
            if run and stage == "estimating"
            else 1.0
        ),
        audit_left=len(finishing.audit_waiting(run)) if run and stage == "auditing" else 0,
        unpublished=finishing.due_count() + finishing.released_count(),
    )


def _estimate(run: Run) -> str:
    doubtful = run.remaining - run.unopened - run.audit_size
    return (
        f"At {run.wanted}, the model could take {run.unopened:,} of the "
        f"{counted(run.remaining, 'remaining image')}. People would label an audit of "
        f"{run.audit_size:,}"
        + (f", and {counted(doubtful, 'doubtful image')}." if doubtful else ", and no others.")
    )


def _age(moment: float | None) -> list[str]:
    return [f"That was {ago(moment)}."] if moment and time.time() - moment > OLD_SECONDS else []


def _run_json(run: Run) -> dict[str, Any]:
    return run.model_dump(exclude={"approved", "predicted_through", "classes"})
