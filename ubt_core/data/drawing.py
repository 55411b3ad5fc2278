"""Pictures and videos with boxes drawn on them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ubt_core.errors import UserError
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import is_video
from ubt_core.utils.colours import colour
from ubt_core.utils.files import OUTPUT_MARKER, require_replaceable, staged

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".avi": "MJPG"}
MARKER_TEXT = "Pictures that `ubt predict --draw` wrote.\n"


def with_boxes(picture: Image.Image, boxes: Boxes, classes: Sequence[str]) -> Image.Image:
    """A copy of the picture, with each box's class and score above it."""
    drawn, width = picture.copy(), max(round(max(picture.size) / 500), 2)
    pen, font = ImageDraw.Draw(drawn), _font(6 * width)
    boxes = boxes.best_first()[::-1]  # the likeliest is drawn on top
    columns = boxes.xyxy * (picture.size * 2), boxes.classes, boxes.scores
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    for corners, index, _ in rows:
        pen.rectangle(corners, outline=colour(index), width=width)
    for corners, index, score in rows:
        fill, text = colour(index), f" {' '.join(classes[index].split())} {score:.2f} "
        *_, across, down = font.getbbox(text)
        left, top = max(min(corners[0], picture.width - across), 0), max(corners[1] - down - 1, 0)
        pen.rectangle((left, top, left + across, top + down + 1), fill)
        is_light = np.dot(ImageColor.getrgb(fill), (0.3, 0.59, 0.11)) > 140
        pen.text((left, top), text, "black" if is_light else "white", font)
    return drawn


def drawing_target(source: Path, draw: Path) -> Path:
    """The file or folder to draw `source` to. A folder must be new, empty or drawn to before."""
    suffixes = tuple(CODECS) if is_video(source) else PICTURE_SUFFIXES
    if source.is_file() and draw.suffix and not draw.is_dir():
        if draw.suffix.lower() not in suffixes:
            raise UserError(f"Cannot draw to {draw}. End its name in {', '.join(suffixes)}.")
        target = draw
    else:
        marker = draw / OUTPUT_MARKER
        if not marker.is_file() or marker.read_text() != MARKER_TEXT:
            require_replaceable(draw, set())
            draw.mkdir(parents=True, exist_ok=True)
            marker.write_text(MARKER_TEXT)
        name = source.with_suffix(".mp4").name if is_video(source) else source.name
        target = draw / name if source.is_file() else draw
    if target.exists() and target.samefile(source):
        raise UserError(f"Drawing to {draw} would overwrite {source}. Name another place.")
    return target


def write_picture(path: Path, picture: Image.Image) -> None:
    with staged(path) as draft:
        kind = Image.registered_extensions().get(path.suffix.lower(), "JPEG")
        picture.save(draft, kind, **({} if kind == "TIFF" else {"quality": 90}))


@contextmanager
def video_writer(
    path: Path, size: tuple[int, int], fps: float
) -> Iterator[Callable[[Image.Image], object]]:
    """Yields a function that adds a frame. The video has no sound."""
    with staged(path) as draft:
        named = draft.with_suffix(path.suffix.lower())  # the suffix chooses the container
        video = cv2.VideoWriter(
            named, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*CODECS[named.suffix]), fps, size
        )
        try:
            if not video.isOpened():
                raise UserError(f"Cannot write the video {path}. Check the path, or try .avi.")
            yield lambda picture: video.write(np.asarray(picture.resize(size))[..., ::-1])
            video.release()
            named.rename(draft)
        finally:
            video.release()
            named.unlink(missing_ok=True)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu font, as Pillow's own lacks most letters outside English."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
