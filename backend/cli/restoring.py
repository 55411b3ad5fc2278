"""The command that puts lost annotations back."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from backend.cli.console import progress_bars
from backend.cli.options import DEFAULT_WORKSPACE, WorkspaceFolder
from backend.utils.wording import counted
from ubt_core.errors import UserError

if TYPE_CHECKING:
    from backend.labels.restoring import Plan

TIME_FORMATS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"]

commands = Typer()


@commands.command()
def restore(
    backup: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]", help="A file from backups/, to label the images that have no label."
        ),
    ] = None,
    since: Annotated[
        datetime | None,
        Option(formats=TIME_FORMATS, metavar="TIME", help="Undo all since this local time."),
    ] = None,
    edits: Annotated[bool, Option("--edits", help="Undo changes to annotations too.")] = False,
    task: Annotated[
        list[int] | None, Option(help="Restore only this task. Can be repeated.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would do.")] = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Restore deleted annotations, tasks or a deleted project.

    By default it undoes the latest deletions. The job must be running.
    """
    from filelock import FileLock

    from backend.labels.backups import plan_from_backup, read_backup
    from backend.labels.restoring import carry_out, plan_undo, restore_deleted_project
    from backend.studio.client import Studio
    from backend.studio.sync import sync_labels
    from backend.workspace import Workspace
    from ubt_core.progress import stage

    if backup and (since or edits or task):
        raise UserError("A backup is restored whole, so it takes no --since, --edits or --task.")
    entries, opened = read_backup(backup) if backup else None, Workspace.open(workspace)
    studio = Studio.of(opened)
    with FileLock(opened.root / "restoring.lock"), progress_bars() as progress:
        project = None if dry_run else restore_deleted_project(opened, studio.url, progress)
        if not (plan := project):
            with stage("Syncing", progress):
                sync_labels(opened, studio)
            with opened.store() as store:
                if entries is None:
                    moment = since.timestamp() if since else None
                    plan = plan_undo(store, moment, edits=edits, task_ids=task or ())
                else:
                    plan = plan_from_backup(store, entries, dry_run=dry_run)
            if not dry_run:
                carry_out(opened, studio, plan, progress)
    if project:
        print(f"The project had been deleted. It is back as project {studio.project}.")
    _report(plan, dry_run)


def _report(plan: "Plan", dry_run: bool) -> None:
    restored, undid = ("Would restore", "Would undo") if dry_run else ("Restored", "Undid")
    print(f"{restored} {counted(plan.annotation_count, 'annotation')}", end=" ")
    print(f"and {counted(len(plan.tasks), 'task')}.")
    if plan.edits:
        print(f"{undid} the changes to {counted(len(plan.edits), 'annotation')}.")
    if plan.relabelled:
        count = counted(plan.relabelled, "annotation")
        print(f"Left out {count} of images that were labelled again. --edits includes them.")
    if plan.earlier:
        moment = datetime.fromtimestamp(plan.earlier).strftime(TIME_FORMATS[1])
        print(f"To go further back, add --since '{moment}'.")
