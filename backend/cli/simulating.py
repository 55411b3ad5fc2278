"""The command that replays a labelling job."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from backend.cli.console import loading, progress_bars
from backend.cli.options import (
    ORDER,
    Annotations,
    Backbone,
    Config,
    DetectorName,
    Device,
    FrameRate,
    Images,
    NoPretrained,
    Pretrained,
    RecipeName,
    Seed,
    Weights,
    chosen_pretrained,
    detector_options,
)
from backend.utils.wording import percent
from ubt_core.selection.orders import DEFAULT_ORDER, Order
from ubt_core.structures.image_file import FRAME_RATE
from ubt_core.utils.hub import DETR

commands = Typer()


@commands.command()
def simulate(
    images: Images,
    annotations: Annotations,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the boxes that were shown.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the curves, as PNG, SVG or PDF.")
    ] = None,
    seconds_per_image: Annotated[
        float, Option(min=0.01, metavar="N", help="How long the annotator takes on each image.")
    ] = 2.0,
    steps_per_image: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The same in training steps, for repeatable runs."),
    ] = None,
    order: Annotated[Order, ORDER] = DEFAULT_ORDER,
    most: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop after this many images.")
    ] = None,
    recipe: RecipeName = "default",
    detector: DetectorName = "fast",
    backbone: Backbone = None,
    config: Config = None,
    weights: Weights = None,
    device: Device = "auto",
    pretrained: Pretrained = None,
    no_pretrained: NoPretrained = False,
    known_as: Annotated[
        list[str] | None,
        Option(metavar="CLASS=NAME", help="A pretrained name for a class, as penguin=bird."),
    ] = None,
    frame_rate: FrameRate = FRAME_RATE,
    seed: Seed = 0,
) -> None:
    """Simulate a labelling job, and report the work saved.

    The given labels take the place of the annotator.
    """
    with loading():
        from ubt_core import api
        from ubt_core.api.simulating import predicted_values
        from ubt_core.data.formats.coco import write_coco
        from ubt_core.utils.plots import require_drawable

    chosen = chosen_pretrained(pretrained, no_pretrained)
    if plot:
        require_drawable(plot)
    with progress_bars() as progress:
        job = api.simulate(
            images,
            annotations,
            seconds_per_image=seconds_per_image,
            steps_per_image=steps_per_image,
            order=order,
            most=most,
            recipe=recipe,
            detector=detector,
            detector_options=detector_options(backbone, config, weights),
            pretrained=DETR if chosen is None else chosen,
            known_as=predicted_values(known_as or []),
            frame_rate=frame_rate,
            seed=seed,
            progress=progress,
        )
    print("Images  Boxes  Saved lately  Saved so far  AP lately  Held-out AP")
    for point in job.curve():
        lately, so_far = percent(point.saved_lately), percent(point.saved_so_far)
        ap, held = ("–" if x is None else f"{x:.1f}" for x in (point.ap_lately, point.held_out_ap))
        print(f"{point.images:6}  {point.boxes:5}  {lately:>12}  {so_far:>12}  {ap:>9}  {held:>11}")
    plain, strict = (job.review().edits_saved(strict=flag) for flag in (False, True))
    print(f"Edits saved in this simulated job: {plain:.1%} ({strict:.1%} strict).")
    if out:
        write_coco(out, job.shown_boxes())
    if plot:
        job.draw(plot)
