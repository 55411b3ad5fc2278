"""Label files from and for other tools.

`finding` tells a file's format, each format's reader makes `entries` of it, `pairing` finds their
images, and `examples` fits the boxes to those.
"""

from collections.abc import Sequence
from pathlib import Path

from ubt_core.data.formats.examples import make_examples
from ubt_core.data.formats.finding import read_entries
from ubt_core.data.formats.pairing import path_parts
from ubt_core.data.formats.summary import Imported
from ubt_core.errors import UserError
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example


def import_labels(path: Path, images: Sequence[ImageFile], names: Sequence[str] = ()) -> Imported:
    """The labels that a file or a folder, in any known format, gives to `images`.

    `names` serves for YOLO labels that come without their own.
    """
    require_annotations(path)
    files = {path_parts(image.name)[-1] for image in images}
    stems = files | {file.rpartition(".")[0] for file in files}
    return make_examples(path, read_entries(path, stems, names), images)


def read_annotations(
    path: Path, images: Sequence[ImageFile], names: Sequence[str] = ()
) -> tuple[list[str], list[Example]]:
    """The classes and examples of `import_labels`, with a warning for whatever was left out."""
    imported = import_labels(path, images, names)
    imported.warn()
    return imported.classes, imported.examples


def require_annotations(path: Path) -> None:
    """Check that the labels exist. Call this before checking the images, which may take minutes."""
    if not path.exists():
        raise UserError(f"There is no {path}. Check the path to the annotations.")
