"""The command that replays a labelling job."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from backend.cli.console import progress_bars
from backend.cli.options import Annotations, DetectorName, Images, RecipeName, Seed
from backend.wording import percent
from ubt_core.orders import Order

commands = Typer()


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
    detector: DetectorName = "fast",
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
            detector=detector,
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
