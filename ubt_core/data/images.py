"""Finding and reading images, always as a browser displays them."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ubt_core.errors import ImageError, UserError
from ubt_core.files import OUTPUT_MARKER
from ubt_core.progress import Progress, silent, tracked

MAX_PIXELS = 150_000_000
MAX_BYTES = 1_000_000_000
BROWSER_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF")
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".avif", ".tif", ".tiff"}
SUFFIXES |= {".heic", ".heif"}  # unreadable, but people must hear that they were left out
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}

Image.MAX_IMAGE_PIXELS = None  # `_opened` applies our own limit, and names it


@dataclass(frozen=True)
class ImageFile:
    """An image that has been read once without fault.

    Attributes:
        name: Its path below the image folder, with forward slashes.
        digest: SHA-256 of the file, which identifies the picture under any name.
        size: Width and height as displayed.
        portable: Whether every browser and library shows the file's own bytes that way.
    """

    path: Path
    name: str
    digest: str
    size: tuple[int, int]
    portable: bool

    @property
    def is_jpeg(self) -> bool:
        with _opened(self.path) as image:
            return image.format in ("JPEG", "MPO")


def find_images(folder: Path) -> list[str]:
    """The names of the image files in a folder and its sub-folders, sorted."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds your images.")
    names, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited or (OUTPUT_MARKER in files and here != folder):
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in SYSTEM_FOLDERS)
        prefix = here.relative_to(folder)
        names += [
            (prefix / file).as_posix()
            for file in files
            if file[0] != "." and Path(file).suffix.lower() in SUFFIXES
        ]
    if not names:
        raise UserError(f"{folder} holds no images (JPEG, PNG, WebP, AVIF, BMP, GIF or TIFF).")
    return sorted(names)


def inspect_image(folder: Path, name: str) -> ImageFile:
    """Check that an image decodes to its end. Raises `ImageError` if not."""
    path = folder / name
    with _opened(path) as image:
        if name.encode(errors="ignore").decode() != name:
            raise ImageError(path, "the name is not valid Unicode; rename the file")
        width, height = image.size
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if orientation in (5, 6, 7, 8) and image.format != "TIFF":  # Pillow turns TIFFs itself
            width, height = height, width
        portable = (
            image.format in (*BROWSER_FORMATS, "MPO")
            and orientation == 1
            and not _is_deep(image)
            and image.mode != "CMYK"
        )
        image.draft(None, (1, 1))
        image.load()
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    return ImageFile(path, name, digest, (width, height), portable)


def inspect_images(
    folder: Path, names: Sequence[str], progress: Progress = silent
) -> tuple[list[ImageFile], dict[str, str]]:
    """The readable images, and for each other name the reason."""
    images, problems = [], {}
    threads = ThreadPoolExecutor()
    try:
        jobs = [(name, threads.submit(inspect_image, folder, name)) for name in names]
        for name, job in tracked(jobs, "Checking images", progress):
            try:
                images.append(job.result())
            except ImageError as error:
                problems[name] = error.reason
    finally:
        threads.shutdown(cancel_futures=True)
    return images, problems


def read_image(path: Path, least_side: int | None = None) -> Image.Image:
    """The picture as displayed, in 8-bit RGB.

    With `least_side`, a large JPEG may come back smaller, which is much faster.
    """
    with _opened(path) as file:
        if least_side:
            file.draft(None, (least_side, least_side))
        image = ImageOps.exif_transpose(file)
        if _is_deep(image):
            values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
            values = values - min(values.min(), 0)
            image = Image.fromarray((values * (255 / (values.max() or 1))).round().astype(np.uint8))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def write_portable_copy(path: Path, target: Path) -> None:
    """Save the picture as displayed, in the format that the target's suffix names."""
    read_image(path).save(target, quality=95)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ImageError(path, f"the file is over the limit of {MAX_BYTES // 10**6} MB")
        with Image.open(path, formats=(*BROWSER_FORMATS, "TIFF")) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageError(
                    path,
                    f"{image.width} × {image.height} pixels is over the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels; cut it into tiles",
                )
            yield image
    except FileNotFoundError as error:
        raise ImageError(path, "the file is missing; put it back") from error
    except UnidentifiedImageError as error:
        raise ImageError(path, "not a readable image; save it as JPEG or PNG") from error
    except PermissionError as error:
        raise ImageError(path, "permission denied; make the file readable") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(path, f"the file is damaged ({error}); replace it") from error
