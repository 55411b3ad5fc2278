"""The export's images, which any trainer reads as the browser showed them."""

from pathlib import Path, PurePosixPath

from backend.export.contents import Contents
from ubt_core.data.images import file_digest, portable_name, write_portable_copy
from ubt_core.errors import ImageError
from ubt_core.progress import Progress, tracked
from ubt_core.structures.image_file import ImageFile


def copy_images(contents: Contents, folder: Path, progress: Progress) -> None:
    """Copy each entry's image. Entries whose image cannot be copied are removed from `contents`."""
    stems: set[str] = set()
    for entry in tracked(contents.entries, "Copying images", progress):
        try:
            _require_unchanged(entry.image)
            name = _free_name(entry.image, stems)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_portable_copy(entry.image, folder / name)
        except ImageError as error:
            contents.faults.append((entry.image.name, error.reason))
        else:
            entry.file_name = name
    contents.entries = [entry for entry in contents.entries if entry.file_name]


def _require_unchanged(image: ImageFile) -> None:
    try:
        digest = file_digest(image.path)
    except OSError as error:
        raise ImageError(image.path, f"the file cannot be read ({error.strerror})") from error
    if digest != image.digest:
        raise ImageError(image.path, "the file has changed since the assistant last saw it")


def _free_name(image: ImageFile, stems: set[str]) -> str:
    """A file name with no line break and a unique stem, as YOLO needs. Case is ignored."""
    path = PurePosixPath(" ".join(portable_name(image).splitlines()))
    while (stem := str(path.with_suffix("")).casefold()) in stems:
        path = path.with_name(path.name + path.suffix)
    stems.add(stem)
    return str(path)
