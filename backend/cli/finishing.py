"""`ubt finish`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer, confirm

from backend.cli.console import progress_bars
from backend.cli.options import DEFAULT_WORKSPACE, WorkspaceFolder
from backend.utils.wording import counted
from ubt_core.errors import UserError

if TYPE_CHECKING:
    from backend.store.database import Store
    from backend.workspace import Workspace

POLL_SECONDS = 0.5

commands = Typer()


@commands.command()
def finish(
    precision: Annotated[
        float, Option(metavar="P", help="The fraction of the model's boxes that must be right.")
    ] = 0.9,
    recall: Annotated[
        float, Option(metavar="R", help="The fraction of objects that the model must find.")
    ] = 0.9,
    dry_run: Annotated[bool, Option("--dry-run", help="Only give the estimate.")] = False,
    yes: Annotated[bool, Option("--yes", help="Start the audit without asking.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Stop the audit that is under way.")] = False,
    undo: Annotated[
        bool, Option("--undo", help="Discard the accepted boxes, and queue their images again.")
    ] = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Let the model label the easy images, after an audit.

    It first estimates how many images the model could label. People then label a random sample of
    those, which is the audit. The rest are accepted only if the sample supports both the precision
    and the recall with 90% confidence.
    """
    from backend.workspace import Workspace, finishing
    from ubt_core.evaluation.audit import Quality

    if dry_run + yes + cancel + undo > 1:
        raise UserError("Give only one of --dry-run, --yes, --cancel and --undo.")
    wanted, opened = Quality(precision, recall), Workspace.open(workspace)
    with opened.store() as store:
        if undo:
            print(f"Returned {counted(finishing.undo(store), 'image')} to the queue.")
        elif cancel:
            finishing.cancel(store)
            print("Cancelled. The labels that people gave stay.")
        else:
            _require_worker(opened, store)
            number = finishing.ask_for_estimate(store, wanted).number
            _await_plan(opened, store, number)
            if not dry_run and (yes or not sys.stdin.isatty() or confirm("Start the audit?")):
                finishing.start_audit(store, number)
                _await_plan(opened, store, number)
                print("`ubt status` and the status page will give the audit's result.")


def _await_plan(workspace: "Workspace", store: "Store", number: int) -> None:
    """Wait for the worker's plan and print it. The worker continues if this is interrupted."""
    from backend.monitoring.finishing import read_finishing

    with progress_bars() as progress:
        while (state := read_finishing(store)).stage == "estimating":
            _require_worker(workspace, store)
            progress("Predicting on the open images", state.predicted_share)
            time.sleep(POLL_SECONDS)
    if not state.latest or state.latest.number != number:
        raise UserError("Someone has cancelled this estimate, or asked for another.")
    print(*state.latest_sentences, sep="\n")
    if state.stage == "refused":
        raise Exit(1)


def _require_worker(workspace: "Workspace", store: "Store") -> None:
    from backend.monitoring.health import how_to_restart
    from backend.monitoring.heartbeat import worker_state
    from backend.store.facts import Link, Problems

    if worker_state(workspace) in ("stopped", "unresponsive"):
        raise UserError(f"The assistant is not running. {how_to_restart(store.get(Link))}")
    if problem := store.get(Problems).by_part.get("finishing"):
        raise UserError(problem)
