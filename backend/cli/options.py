"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_WORKSPACE = Path("ubt-workspace")

WorkspaceFolder = Annotated[
    Path, Option("--workspace", metavar="DIR", help="The folder that holds the project's state.")
]
Images = Annotated[
    Path, Argument(metavar="IMAGES", help="A folder of images, sub-folders included.")
]
Port = Annotated[int, Option(min=1, max=65535, metavar="N", help="The backend's port.")]
StudioPort = Annotated[int, Option(min=1, max=65535, metavar="N", help="Label Studio's port.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Don't open a browser.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The random seed.")]
Annotations = Annotated[
    Path, Option(metavar="PATH", help="A COCO file, or a folder of YOLO or Pascal VOC labels.")
]
RecipeName = Annotated[str, Option(metavar="R", help="default, paper or a JSON file.")]
DetectorName = Annotated[str, Option("--detector", metavar="D", help="The detector.")]
