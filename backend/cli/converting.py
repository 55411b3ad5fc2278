"""`ubt convert`: labels in any known format become a COCO file, with no server and no torch."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from backend.cli.console import progress_bars
from backend.cli.options import Annotations, FrameRate, Images
from ubt_core.errors import UserError
from ubt_core.progress import stage
from ubt_core.structures.image_file import FRAME_RATE

commands = Typer()


@commands.command()
def convert(
    images: Images,
    annotations: Annotations,
    out: Annotated[Path, Option(metavar="FILE", help="The COCO file to write.")],
    labels: Annotated[
        str, Option(metavar="A,B", help="Class names for YOLO labels that have none, in order.")
    ] = "",
    frame_rate: FrameRate = FRAME_RATE,
    list_all: Annotated[bool, Option("--list-all", help="Name every image left out.")] = False,
) -> None:
    """Check existing labels, and write them as one COCO file."""
    from backend.studio.interface import parse_label_list
    from ubt_core.data.folder import read_folder
    from ubt_core.data.formats import import_labels, require_annotations
    from ubt_core.data.formats.coco import examples_document, write_coco

    require_annotations(annotations)
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give --out a file name.")
    read = annotations.parent if annotations.suffix.lower() in (".yaml", ".yml") else annotations
    if out.exists() and out.resolve().is_relative_to(read.resolve()):
        raise UserError(f"{out} is among the labels to be read. Give --out another name.")
    with progress_bars() as progress:
        files = read_folder(images, frame_rate, progress)
        with stage("Reading labels", progress):
            imported = import_labels(annotations, files, parse_label_list(labels))
            write_coco(out, examples_document(imported.classes, imported.examples))
    print(imported.summary(list_all))
    print(f"Wrote {out}.")
