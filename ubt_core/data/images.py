"""Finding and reading images, always as a browser displays them."""

import hashlib
import io
import os
import shutil
import struct
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, TiffTags, UnidentifiedImageError

from ubt_core.errors import ImageError, UserError
from ubt_core.progress import Progress, silent, tracked
from ubt_core.structures.image_file import VIDEO_SUFFIXES, ImageFile, is_video
from ubt_core.utils.files import find_files

MAX_PIXELS = 150_000_000
MAX_BYTES = 1_000_000_000
MAX_BOXES = 3000
CHECKED_AHEAD = 64
BROWSER_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF")
HEIF_SUFFIXES = {".heic", ".heif"}
PORTABLE_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
PORTABLE_FORMATS |= {".tif": "TIFF", ".tiff": "TIFF"}
"""The formats that every training library reads, by suffix."""
SUFFIXES = {*PORTABLE_FORMATS, *HEIF_SUFFIXES, ".jfif", ".gif", ".avif"}
PHOTO_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation."""

Image.MAX_IMAGE_PIXELS = None  # `_opened` applies our own limit, and names it


def find_media(folder: Path) -> list[str]:
    """The names of the images and videos in a folder and its sub-folders, sorted."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds your images.")
    if not (names := find_files(folder, SUFFIXES | VIDEO_SUFFIXES)):
        raise UserError(
            f"{folder} holds no images (JPEG, PNG, WebP, HEIC, AVIF, BMP, GIF or TIFF) or videos."
        )
    return names


def find_images(folder: Path) -> list[str]:
    return [name for name in find_media(folder) if not is_video(name)]


def inspect_image(folder: Path, name: str) -> ImageFile:
    return inspect_file(folder / name, name)


def inspect_file(path: Path, name: str) -> ImageFile:
    """Check that an image decodes to its end. Raises `ImageError` if not."""
    with _opened(path) as image:
        if name.encode(errors="ignore").decode() != name:
            raise ImageError(path, "the name is not valid Unicode; rename the file")
        width, height = image.size
        upright = _stated_orientation(image) == 1
        if _orientation(image) >= 5 and image.format != "TIFF":  # Pillow turns TIFFs itself
            width, height = height, width
        image.draft(None, (64, 64))
        grey = _as_displayed(image).convert("L").resize((9, 8), Image.Resampling.BOX)
        dhash = np.packbits(np.diff(np.asarray(grey, dtype=int)) > 0).view(np.int64).item()
    return ImageFile(path, name, file_digest(path), (width, height), upright, dhash)


def too_many_boxes(count: int) -> str | None:
    """The reason why this many boxes are too many for one image, or None if they are not."""
    if count <= MAX_BOXES:
        return None
    return f"{count:,} boxes are over the limit of {MAX_BOXES:,} an image; cut it into tiles"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def inspect_images(
    folder: Path, names: Sequence[str], progress: Progress = silent
) -> tuple[list[ImageFile], dict[str, str]]:
    return inspect_files({name: folder / name for name in names}, progress)


def inspect_files(
    paths: Mapping[str, Path], progress: Progress = silent
) -> tuple[list[ImageFile], dict[str, str]]:
    """The readable images, and for each other name the reason."""
    images, problems = [], {}
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        jobs = (threads.submit(inspect_file, path, name) for name, path in paths.items())
        ahead = deque(islice(jobs, CHECKED_AHEAD))
        for name in tracked(list(paths), "Checking images", progress):
            ahead.extend(islice(jobs, 1))
            try:
                images.append(ahead.popleft().result())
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
        return _as_displayed(file)


def browsers_show(image: ImageFile) -> bool:
    """Whether every browser shows the file just as `read_image` does."""
    with _opened(image.path) as file:
        if file.format in ("JPEG", "MPO"):
            return file.mode != "CMYK"
        return file.format in BROWSER_FORMATS and image.upright and _is_plain(file)


def write_browser_copy(image: ImageFile, target: Path) -> None:
    with _opened(image.path) as file:
        kind = "JPEG" if file.format in PHOTO_FORMATS else "PNG"
    _write_displayed(image.path, target, kind)


def portable_name(image: ImageFile) -> str:
    """The image's name, with a second suffix if training libraries would skip its own."""
    suffix = PurePosixPath(image.name).suffix.lower()
    if suffix in PORTABLE_FORMATS:
        return image.name
    return image.name + (".png" if suffix == ".gif" else ".jpg")


def write_portable_copy(image: ImageFile, target: Path) -> None:
    """Write a file, of the kind that `portable_name` gives, that any library reads as displayed."""
    kind = PORTABLE_FORMATS[PurePosixPath(portable_name(image)).suffix.lower()]
    with _opened(image.path) as file:
        is_common = file.format in (*PORTABLE_FORMATS.values(), "MPO")
        is_portable = is_common and image.upright and _is_plain(file)
    if is_portable:
        shutil.copyfile(image.path, target)
    else:
        _write_displayed(image.path, target, kind)


def match_browser(path: Path) -> None:
    """Rewrite our copy of a file that a browser was given, so that we read what it showed."""
    if path.suffix.lower() in HEIF_SUFFIXES:
        raise ImageError(path, "most browsers cannot show HEIC; upload it as JPEG")
    with _opened(path) as file:
        if file.format not in ("PNG", "WEBP") or _browser_orientation(file) == _orientation(file):
            return
        unturned = file.convert("RGBA" if file.has_transparency_data else file.mode)
    unturned.info.clear()
    unturned.save(path, "PNG", compress_level=1)


def _write_displayed(path: Path, target: Path, kind: str) -> None:
    with _opened(path) as file:
        colours = file.info.get("icc_profile") if file.mode.startswith("RGB") else None
        picture = _as_displayed(file)
    picture.info.clear()
    options: dict[str, dict[str, Any]]
    options = {"JPEG": {"quality": 95}, "PNG": {"compress_level": 1}, "WEBP": {"lossless": True}}
    picture.save(target, kind, icc_profile=colours, **options.get(kind, {}))


def _is_plain(image: Image.Image) -> bool:
    """Whether it is one opaque picture of 8-bit colours, which programs agree on."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        return False
    if image.has_transparency_data:
        return image.convert("RGBA").getchannel("A").getextrema()[0] == 255
    return image.mode in ("RGB", "L", "P", "1")


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation to apply. JPEGs are served unchanged, so they follow the browser."""
    is_jpeg = image.format in ("JPEG", "MPO")
    return _browser_orientation(image) if is_jpeg else _stated_orientation(image)


def _stated_orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in TRANSPOSES else 1


def _browser_orientation(image: Image.Image) -> int:
    """The orientation that Chromium applies: only a 16-bit EXIF tag, and none in a WebP."""
    exif = image.info.get("exif", b"").removeprefix(b"Exif\0\0")
    if image.format == "WEBP" or not exif or _stated_orientation(image) == 1:
        return 1
    tags = TiffImagePlugin.ImageFileDirectory_v2(exif[:8])
    data = io.BytesIO(exif)
    data.seek(tags.next)
    tags.load(data)
    is_heeded = tags.tagtype.get(ExifTags.Base.Orientation) == TiffTags.SHORT
    return _stated_orientation(image) if is_heeded else 1


def _as_displayed(image: Image.Image) -> Image.Image:
    if image.format != "TIFF" and (orientation := _orientation(image)) != 1:
        image = image.transpose(TRANSPOSES[orientation])
    if _is_deep(image):
        values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
        values = values - values.min(initial=0)
        image = Image.fromarray((values * (255 / (values.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    formats = [*BROWSER_FORMATS, "TIFF"]
    if path.suffix.lower() in HEIF_SUFFIXES:
        from pi_heif import register_heif_opener

        register_heif_opener()
        formats.append("HEIF")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ImageError(path, f"the file is over the limit of {MAX_BYTES // 10**6} MB")
        with Image.open(path, formats=formats) as image:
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
    except (
        OSError,
        SyntaxError,
        ValueError,
        TypeError,
        EOFError,
        RuntimeError,
        struct.error,
    ) as error:
        raise ImageError(path, f"the file is damaged ({error}); replace it") from error
