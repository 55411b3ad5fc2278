"""The requests that control `ubt finish`. The worker carries them out."""

import time

from backend.store.database import Store
from backend.store.finishing import UNDER_WAY, Run
from ubt_core.errors import UserError
from ubt_core.evaluation.audit import Quality
from ubt_core.evaluation.audit_plan import LEAST_HISTORY


def ask_for_estimate(store: Store, wanted: Quality) -> Run:
    """Start a new run. It replaces any run whose audit has not started."""
    with store.transaction():
        latest = store.finishing.latest()
        if latest and latest.stage == "auditing":
            raise UserError(
                f"An audit for {latest.wanted} is under way. Label its images, or stop it with "
                "`ubt finish --cancel`."
            )
        if (known := len(store.predictions.last_labelled(LEAST_HISTORY))) < LEAST_HISTORY:
            raise UserError(
                f"An estimate needs {LEAST_HISTORY} images that were labelled after the model had "
                f"predicted on them, and there are {known}. Label more images first."
            )
        if latest and latest.stage in UNDER_WAY:
            _end(store, latest)
        run = Run(
            number=latest.number + 1 if latest else 1,
            precision=wanted.precision,
            recall=wanted.recall,
            began_at=time.time(),
        )
        store.finishing.put(run)
    return run


def start_audit(store: Store, number: int) -> None:
    """Approve the audit.

    The worker plans again, as labels may have arrived since, and then draws the sample.
    """
    with store.transaction():
        run = store.finishing.latest()
        if not run or run.number != number or run.stage != "estimated":
            raise UserError("That estimate no longer stands. `ubt status` shows the present one.")
        run.stage, run.approved = "estimating", True
        store.finishing.put(run)


def cancel(store: Store) -> None:
    """Stop the estimate or the audit that is under way. Earlier accepted boxes stay."""
    with store.transaction():
        run = store.finishing.latest()
        if not run or run.stage not in UNDER_WAY:
            raise UserError("No estimate or audit is under way.")
        _end(store, run)


def undo(store: Store) -> int:
    """Drop all accepted boxes, and stop any audit. Returns how many images people get back."""
    with store.transaction():
        runs = [run for run in store.finishing.runs() if run.stage in (*UNDER_WAY, "accepted")]
        if not runs:
            raise UserError("There is nothing to undo: the model has not taken any images.")
        count = sum(map(store.finishing.withheld_count, runs))
        for run in runs:
            _end(store, run)
    return count


def _end(store: Store, run: Run) -> None:
    if run.stage == "auditing":
        run.audited = run.audit_size - len(store.finishing.audit_waiting(run))
    run.stage = "undone"
    store.finishing.put(run)
    store.finishing.release(run)
    store.note_change()
