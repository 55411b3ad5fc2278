"""Commands that work on files, without Label Studio."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from backend.cli.console import loading, progress_bars
from backend.cli.options import (
    Annotations,
    Backbone,
    Config,
    DetectorName,
    Device,
    FrameRate,
    Images,
    RecipeName,
    Seed,
    Weights,
    detector_options,
)
from ubt_core.errors import UserError
from ubt_core.progress import Progress, silent
from ubt_core.structures.image_file import FRAME_RATE

ModelFolder = Annotated[
    Path, Argument(metavar="MODEL", help="A folder that `ubt fit` or `ubt export-model` wrote.")
]

commands = Typer()


@commands.command()
def fit(
    images: Images,
    annotations: Annotations,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model as.")],
    seconds: Annotated[
        float, Option(metavar="N", help="Seconds to train, not counting feature extraction.")
    ] = 90,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Train for this many steps instead.")
    ] = None,
    supervised: Annotated[
        bool, Option("--supervised", help="Ignore the unlabelled images.")
    ] = False,
    recipe: RecipeName = "default",
    detector: DetectorName = "fast",
    backbone: Backbone = None,
    config: Config = None,
    weights: Weights = None,
    max_unlabelled: Annotated[
        int, Option(min=0, metavar="N", help="Use at most this many unlabelled images.")
    ] = 400,
    frame_rate: FrameRate = FRAME_RATE,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Train a model from label files, without Label Studio.

    The images that the labels do not mention are used as unlabelled data.
    """
    from ubt_core.modeling.model_card import MODEL_FILES
    from ubt_core.utils.files import require_replaceable

    require_replaceable(out, MODEL_FILES)
    with loading():
        from ubt_core import api
    with _shared_work() as (progress, is_leader):
        model = api.fit(
            images,
            annotations,
            seconds=seconds,
            steps=steps,
            recipe=recipe,
            supervised=supervised,
            detector=detector,
            detector_options=detector_options(backbone, config, weights),
            max_unlabelled=max_unlabelled,
            frame_rate=frame_rate,
            seed=seed,
            progress=progress,
        )
    if is_leader:
        model.save(out)
        print(f"Saved {out}. It shows boxes that score above {model.threshold:.2f}.")


@commands.command()
def predict(
    model: ModelFolder,
    images: Annotated[Path, Argument(metavar="IMAGES", help="A folder, one image or a video.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="The COCO file to write.")] = None,
    draw: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="A folder for copies with the boxes on, or a file name for one image or video.",
        ),
    ] = None,
    keep_all: Annotated[
        bool, Option("--all", help="Keep low-scoring boxes too, for computing AP.")
    ] = False,
    frame_rate: Annotated[
        float | None,
        Option(
            min=0,
            metavar="N",
            help="Frames a second. The default is every frame of one video, or 1 in a folder.",
        ),
    ] = None,
    device: Device = "auto",
) -> None:
    """Run a model on images or a video.

    It writes the boxes that annotators would see to a COCO file, draws them, or both.
    """
    if not out and not draw:
        raise UserError("Give --out FILE for a COCO file, --draw PATH for pictures, or both.")
    if out and (out.is_dir() or out.resolve() in (images.resolve(), draw and draw.resolve())):
        raise UserError(f"Cannot write the boxes to {out}. Give --out a name such as boxes.json.")
    _require_inputs(model, images)
    with loading():
        from ubt_core import api
        from ubt_core.data.formats.coco import write_coco
    with _shared_work() as (progress, is_leader):
        document = api.predict(
            api.load(model),
            images,
            keep_all=keep_all,
            draw=draw,
            frame_rate=frame_rate,
            progress=progress,
        )
    boxes, pictures = len(document["annotations"]), len(document["images"])
    if is_leader and out:
        write_coco(out, document)
        print(f"Wrote {boxes} boxes on {pictures} image{'s' * (pictures != 1)} to {out}.")
    if is_leader and draw:
        print(f"Drew the boxes to {draw}.")


@commands.command()
def evaluate(
    model: ModelFolder,
    images: Images,
    annotations: Annotations,
    split: Annotated[
        str | None, Option(metavar="NAME", help="Score only the labels' train, val or test split.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write an HTML report with curves and the worst images."),
    ] = None,
    frame_rate: FrameRate = FRAME_RATE,
    device: Device = "auto",
) -> None:
    """Score a model on labelled images.

    It prints AP, precision, recall and edits saved, for all classes and for each.
    """
    if out and (out.is_dir() or out.suffix.lower() not in (".html", ".htm")):
        raise UserError(f"Cannot write the page to {out}. Give --out a name such as report.html.")
    _require_inputs(model, images, annotations)
    with loading():
        from backend.cli.scores_table import scores_table
        from ubt_core import api
    with _shared_work() as (progress, is_leader):
        report = api.evaluate(
            api.load(model),
            images,
            annotations,
            split=split,
            frame_rate=frame_rate,
            progress=progress,
        )
    if is_leader:
        print(json.dumps(report.as_dict(), indent=2) if as_json else scores_table(report))
    if is_leader and out:
        api.write_page(report, out, f"{model.resolve().name} on {annotations.resolve().name}")
        print(f"Wrote {out}.", file=sys.stderr)


def _require_inputs(model: Path, *paths: Path) -> None:
    """Report a wrong path before loading the libraries, which takes seconds."""
    from ubt_core.modeling.model_card import read_card

    read_card(model)
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no {path}. Check the path.")


@contextmanager
def _shared_work() -> Iterator[tuple[Progress, bool]]:
    """Yield the progress callback, and whether this is the process that writes the result."""
    from ubt_core.utils import distributed

    with distributed.joined():
        if distributed.is_leader():
            with progress_bars() as progress:
                yield progress, True
        else:
            yield silent, False
