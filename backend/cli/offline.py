"""Commands that work on files alone, without Label Studio."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from backend.cli.console import progress_bars
from backend.cli.options import Images, Seed
from backend.wording import percent
from ubt_core.errors import UserError
from ubt_core.orders import Order

Annotations = Annotated[
    Path, Option(metavar="PATH", help="A COCO file, or a folder of YOLO or Pascal VOC labels.")
]
RecipeName = Annotated[str, Option(metavar="R", help="default, paper or a JSON file.")]

commands = Typer()


@commands.command()
def fit(
    images: Images,
    annotations: Annotations,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model as.")],
    seconds: Annotated[float, Option(metavar="N", help="Training time, embedding aside.")] = 90,
    supervised: Annotated[bool, Option("--supervised", help="Learn from labels alone.")] = False,
    recipe: RecipeName = "default",
    detector: Annotated[str, Option(metavar="D", help="The detector.")] = "fast",
    max_unlabelled: Annotated[int, Option(min=0, metavar="N", help="Sample a larger pool.")] = 400,
    seed: Seed = 0,
) -> None:
    """Train a model. Images absent from the annotations are the unlabelled pool."""
    from ubt_core import api
    from ubt_core.files import require_replaceable
    from ubt_core.model_card import MODEL_FILES

    require_replaceable(out, MODEL_FILES)
    with progress_bars() as progress:
        model = api.fit(
            images,
            annotations,
            seconds=seconds,
            recipe=recipe,
            supervised=supervised,
            detector=detector,
            max_unlabelled=max_unlabelled,
            seed=seed,
            progress=progress,
        )
    model.save(out)
    print(f"Saved {out}. It shows boxes that score above {model.threshold:.2f}.")


@commands.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder that `ubt fit` wrote.")],
    images: Images,
    out: Annotated[Path, Option(metavar="FILE", help="The COCO file to write.")],
    keep_all: Annotated[bool, Option("--all", help="Keep low scores too, for AP.")] = False,
) -> None:
    """Write the boxes that annotators would see, as a COCO file."""
    from ubt_core import api
    from ubt_core.data.formats.coco import write_coco

    if out.is_dir():
        raise UserError(f"{out} is a folder. Give --out a file name.")
    with progress_bars() as progress:
        document = api.predict(api.load(model), images, keep_all=keep_all, progress=progress)
    write_coco(out, document)
    print(
        f"Wrote {len(document['annotations'])} boxes on {len(document['images'])} images to {out}."
    )


@commands.command()
def simulate(
    images: Images,
    annotations: Annotations,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the boxes that were shown.")
    ] = None,
    seconds_per_image: Annotated[
        float, Option(min=0.01, metavar="N", help="Training time for each reviewed image.")
    ] = 2.0,
    order: Annotated[Order, Option(help="The order in which images are served.")] = Order.COMBINED,
    most: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop after so many images.")
    ] = None,
    recipe: RecipeName = "default",
    seed: Seed = 0,
) -> None:
    """Replay a labelling job, with the annotations as the annotator, and report the work saved."""
    from ubt_core import api
    from ubt_core.data.formats.coco import write_coco

    with progress_bars() as progress:
        job = api.simulate(
            images,
            annotations,
            seconds_per_image=seconds_per_image,
            order=order,
            most=most,
            recipe=recipe,
            seed=seed,
            progress=progress,
        )
    print("Images  Boxes  Saved lately  Saved so far  Held-out AP")
    for point in job.curve():
        lately, so_far = percent(point.saved_lately), percent(point.saved_so_far)
        ap = "–" if point.held_out_ap is None else f"{point.held_out_ap:.1f}"
        print(f"{point.images:6}  {point.boxes:5}  {lately:>12}  {so_far:>12}  {ap:>11}")
    plain, strict = (job.review().edits_saved(strict=flag) for flag in (False, True))
    print(f"Edits saved in this simulated job: {plain:.1%} ({strict:.1%} strict).")
    if out:
        write_coco(out, job.shown_boxes())
