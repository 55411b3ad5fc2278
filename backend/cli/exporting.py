"""Commands that export the dataset and the model."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from backend.cli.console import print_left_out, progress_bars
from backend.cli.options import DEFAULT_WORKSPACE, WorkspaceFolder
from backend.utils.errors import MENDABLE
from backend.utils.wording import ago
from ubt_core.errors import describe
from ubt_core.progress import Progress, stage, tracked

if TYPE_CHECKING:
    from backend.workspace import Workspace

commands = Typer()
log = logging.getLogger(__name__)


@commands.command()
def export(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder, or .zip file, to write.")],
    val: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="Validation fraction, at first 0.2."),
    ] = None,
    test: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="Test fraction, at first 0."),
    ] = None,
    resplit: Annotated[
        bool, Option("--resplit", help="Draw the split again, instead of extending the last one.")
    ] = False,
    human_only: Annotated[
        bool, Option("--human-only", help="Leave out the images that `ubt finish` labelled.")
    ] = False,
    partial_yolo: Annotated[
        bool,
        Option(
            "--partial-yolo", help="Also give YOLO the images labelled before a class was added."
        ),
    ] = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Export the labelled images as a COCO and YOLO dataset."""
    from backend.export import export
    from backend.export.contents import Options
    from backend.store.facts import SyncMark
    from backend.workspace import Workspace

    opened = Workspace.open(workspace)
    options = Options(val, test, resplit, human_only, partial_yolo)
    with progress_bars() as progress:
        try:
            _catch_up(opened, progress)
        except MENDABLE as error:
            log.warning("Using the labels as last synced. %s", describe(error))
        contents = export(opened, out, options, progress)
    print_left_out(contents.faults, "the export's README.md")
    print(f"Wrote {len(contents.entries)} images and {contents.origins.total()} boxes to {out}.")
    sides = ", ".join(f"{len(contents.on(side))} {side}" for side in contents.sides)
    print(f"The split is {sides}.", *contents.warnings, sep="\n")
    if count := sum(entry.model_labelled for entry in contents.entries):
        print(f"{count} of the images are model-labelled. --human-only leaves them out.")
    with opened.store() as store:
        print(f"The labels were synced with Label Studio {ago(store.get(SyncMark).synced_at)}.")


@commands.command()
def export_model(
    out: Annotated[Path, Argument(metavar="OUT", help="The .onnx file or the folder to write.")],
    model: Annotated[
        Path | None,
        Option(
            "--model", metavar="MODEL", help="Export this model folder, not the workspace's model."
        ),
    ] = None,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Export the model as an ONNX file or a model folder.

    A model folder can be given to `ubt predict`, `ubt evaluate` and `ubt up --model`.
    """
    from backend.workspace import Workspace
    from backend.workspace.versions import Versions

    opened = None
    if not model:
        opened = Workspace.open(workspace)
        with opened.store() as store:
            model = Versions(opened, store).served_path()
    with progress_bars() as progress, stage("Exporting", progress):
        from backend.export.model import with_exported_classes
        from ubt_core import api

        loaded = api.load(model)
        if opened:
            with opened.store() as store:
                loaded = with_exported_classes(loaded, store)
        if out.suffix.lower() == ".onnx":
            api.export_onnx(loaded, out)
        else:
            loaded.save(out)
    print(f"Wrote {out}.")


def _catch_up(workspace: "Workspace", progress: Progress) -> None:
    """Sync, and download any missing images. A stopped embedded project needs neither."""
    from backend.store.facts import Link

    with workspace.store() as store:
        if store.get(Link).image_folder and not workspace.is_running:
            return
        with stage("Syncing", progress):
            from backend.studio.client import Studio
            from backend.studio.downloads import with_image
            from backend.studio.sync import sync_labels

            studio = Studio.of(workspace)
            sync_labels(workspace, studio)
        store.images.retry_downloads()
        tasks = store.tasks.labelled_without_image()
        for task in tracked(tasks, "Fetching images", progress) if tasks else ():
            with_image(task, workspace, store, studio)
