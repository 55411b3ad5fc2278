"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ubt_core.errors import UserError
from ubt_core.utils.device import VARIABLE, choose_device

DEFAULT_WORKSPACE = Path("ubt-workspace")

WorkspaceFolder = Annotated[
    Path, Option("--workspace", metavar="DIR", help="The folder that holds the job's state.")
]
Images = Annotated[
    Path, Argument(metavar="IMAGES", help="A folder of images, sub-folders included.")
]
Port = Annotated[
    int, Option(min=1, max=65535, metavar="N", help="The status page's and backend's port.")
]
StudioPort = Annotated[int, Option(min=1, max=65535, metavar="N", help="Label Studio's port.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Don't open a browser.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The random seed.")]
ANNOTATIONS = Option(
    metavar="PATH",
    help="A file or folder of COCO, YOLO, Pascal VOC, Label Studio, CVAT or LabelMe labels.",
)
Annotations = Annotated[Path, ANNOTATIONS]
FRAME_RATE_OPTION = Option(
    min=0, max=1000, metavar="N", help="Frames to take from each second of video. 0 skips videos."
)
FrameRate = Annotated[float, FRAME_RATE_OPTION]
ORDER = Option(help="The order in which images are served. combined is active learning.")
RECIPE = Option(metavar="R", help="The training settings: default, paper, coco or a JSON file.")
RecipeName = Annotated[str, RECIPE]
DETECTOR = Option("--detector", metavar="D", help="The detector to train: fast or detectron2.")
DetectorName = Annotated[str, DETECTOR]
Backbone = Annotated[
    str | None, Option(metavar="NAME", help="For fast: another DINOv2 model from Hugging Face.")
]
Config = Annotated[
    str | None, Option(metavar="YAML", help="For detectron2: a config file or a model zoo name.")
]
Weights = Annotated[
    Path | None, Option(metavar="FILE", help="For detectron2: a checkpoint to start from.")
]
Pretrained = Annotated[
    str | None,
    Option(metavar="NAME", help="A Hugging Face detector that pre-fills the classes it knows."),
]
NoPretrained = Annotated[
    bool, Option("--no-pretrained", help="Don't pre-fill with a pretrained detector.")
]
Device = Annotated[
    str,
    Option(
        "--device",
        metavar="D",
        envvar=VARIABLE,
        callback=choose_device,
        help="Where to compute: auto, cpu, cuda, or one GPU as in cuda:1.",
    ),
]
"""The callback sets the device while parsing, so a command only has to declare the option."""


def absolute(name: str) -> str:
    """Make a file's path absolute, so that a start from another folder finds it.

    Other names are returned unchanged.
    """
    return str(Path(name).resolve()) if Path(name).is_file() else name


def detector_options(
    backbone: str | None, config: str | None, weights: Path | None
) -> dict[str, str]:
    """The detector options that were given on the command line."""
    if weights and not weights.is_file():
        raise UserError(f"There is no weights file {weights}. Check the path.")
    given = {"backbone": backbone, "config": config, "weights": weights}
    return {name: absolute(str(value)) for name, value in given.items() if value}


def chosen_pretrained(name: str | None, refused: bool) -> str | None:
    """The pretrained detector's name: empty if it is turned off, None if no option was given."""
    if name and refused:
        raise UserError("Give --pretrained or --no-pretrained, not both.")
    return "" if refused else name
