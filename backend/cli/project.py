"""Commands on a workspace, whether or not its service is running."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from backend.cli.console import ago, progress_bars
from backend.cli.options import DEFAULT_WORKSPACE, WorkspaceFolder
from ubt_core.errors import UserError

MOST_LISTED = 10

commands = Typer()
log = logging.getLogger(__name__)


@commands.command()
def status(
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Show what the assistant is doing, and how far the job is."""
    from backend.status import read_status
    from backend.workspace import Workspace

    if as_json:
        print(json.dumps(read_status(Workspace(workspace)), indent=2))
        return
    state = read_status(Workspace.open(workspace))
    print(state["activity"]["stage"])


@commands.command()
def token(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Print the Label Studio token, for `Authorization: Token …`."""
    from backend.workspace import Workspace

    print(Workspace.open(workspace).secrets().studio_token)


@commands.command()
def train(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Start a training round now."""
    from backend.workspace import Workspace

    opened = Workspace.open(workspace)
    if not opened.is_running:
        raise UserError("The assistant is not running. Start it with `ubt up`.")
    opened.mailbox.post("train")
    print("Asked for a round. `ubt status` shows its progress.")


@commands.command()
def export(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder to write.")],
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Write every reviewed image and its boxes as a COCO dataset."""
    from backend.export.dataset import export_dataset
    from backend.store.facts import SyncMark
    from backend.workspace import Workspace

    opened = Workspace.open(workspace)
    if opened.is_running:
        from backend.studio.client import Studio
        from backend.studio.sync import sync

        try:
            sync(opened, Studio.of(opened), full=True)
        except UserError as error:
            log.warning("Using the labels as last synced. %s", error)
    with progress_bars() as progress:
        summary = export_dataset(opened, out, progress)
    with opened.store() as store:
        synced_at = store.get(SyncMark).synced_at or 0
    print(f"Wrote {summary.images} images and {summary.boxes} boxes to {out}.")
    print(f"The labels were synced with Label Studio {ago(synced_at)}.")


def print_unreadable(problems: Mapping[str, str]) -> None:
    for name, reason in list(problems.items())[:MOST_LISTED]:
        print(f"Left out {name}: {reason}.")
    if len(problems) > MOST_LISTED:
        print(f"…and {len(problems) - MOST_LISTED} more, listed by `ubt status --json`.")
