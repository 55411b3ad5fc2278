"""Commands that inspect a workspace or control its assistant."""

import json
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from backend.cli.console import print_left_out
from backend.cli.options import DEFAULT_WORKSPACE, WorkspaceFolder
from ubt_core.errors import UserError

commands = Typer()


@commands.command()
def status(
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Show the job's progress and the model's scores."""
    from backend.monitoring.status import read_status
    from backend.monitoring.text import as_text
    from backend.workspace import Workspace

    if as_json and not Workspace(workspace).exists:  # a program may ask while `up` is starting
        print(json.dumps({"running": False, "studio": None, "model": None}, indent=2))
        return
    opened = Workspace.open(workspace)
    with opened.store() as store:
        state = read_status(opened, store)
    if as_json:
        print(json.dumps(state.as_json(), indent=2))
        return
    print(as_text(state))
    print_left_out(list(state.unreadable.items()), "`ubt status --json`")


@commands.command()
def token(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Print an API token for Label Studio.

    Send it in the header `Authorization: Token TOKEN`.
    """
    from backend.workspace import Workspace

    print(Workspace.open(workspace).secrets().studio_token)


@commands.command()
def train(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Start a training round now."""
    from backend.workspace import Workspace

    opened = Workspace.open(workspace)
    if not opened.is_running:
        raise UserError("The assistant is not running. Start it with `ubt up`.")
    opened.requests.post("train")
    print("Asked for a round. `ubt status` shows its progress.")


@commands.command()
def rollback(
    version: Annotated[
        int | None, Argument(min=1, help="The model's number. By default, the previous one.")
    ] = None,
    release: Annotated[bool, Option("--release", help="Serve the newest model again.")] = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Give annotators the boxes of an earlier model.

    Training continues, but newer models are not served until `ubt rollback --release`.
    """
    from backend.workspace import Workspace
    from backend.workspace.versions import Versions

    opened = Workspace.open(workspace)
    with opened.store() as store:
        versions = Versions(opened, store)
        if release:
            versions.release()
            print("Annotators get the newest model again.")
        else:
            print(f"Annotators get model {versions.hold(version)} until `ubt rollback --release`.")


@commands.command()
def doctor(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Check each part of a running job, and name a broken one."""
    from backend.monitoring.doctor import Doctor
    from backend.workspace import Workspace

    for link, check in Doctor(Workspace.open(workspace)).checks():
        try:
            check()
        except UserError as error:
            print(f"BROKEN  {link}: {error}")
            raise Exit(1) from None
        print(f"ok      {link}", flush=True)


@commands.command()
def health(workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Exit with status 0 if the backend answers.

    It is quick enough for a container's health check.
    """
    from backend.monitoring.health import require_answering
    from backend.workspace import Workspace

    require_answering(Workspace.open(workspace))
    print("ok")
