"""Commands that work on files alone, without Label Studio."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from backend.cli.console import progress_bars
from backend.cli.options import Annotations, DetectorName, Images, RecipeName, Seed
from ubt_core.errors import UserError

commands = Typer()


@commands.command()
def fit(
    images: Images,
    annotations: Annotations,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model as.")],
    seconds: Annotated[float, Option(metavar="N", help="Training time, embedding aside.")] = 90,
    supervised: Annotated[bool, Option("--supervised", help="Learn from labels alone.")] = False,
    recipe: RecipeName = "default",
    detector: DetectorName = "fast",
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
