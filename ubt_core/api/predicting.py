"""What `ubt predict` does."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ubt_core.api.inputs import feature_cache, readable_images
from ubt_core.data.drawing import drawing_target, video_writer, with_boxes, write_picture
from ubt_core.data.formats.coco import coco_document
from ubt_core.data.images import inspect_image, read_image
from ubt_core.data.video import Frame, read_frames
from ubt_core.errors import ImageError, UserError
from ubt_core.modeling.model import MOST_SUGGESTIONS, Model
from ubt_core.progress import Progress, silent, tracked
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import FRAME_RATE, ImageFile, VideoTime, is_video
from ubt_core.utils import distributed

FRAMES_AT_ONCE = 16

log = logging.getLogger(__name__)


def load(folder: Path | str) -> Model:
    """Open a model that `Model.save` or `ubt fit` wrote."""
    return Model.load(folder, feature_cache())


def predict(
    model: Model,
    images: Path | str,
    *,
    keep_all: bool = False,
    draw: Path | str | None = None,
    frame_rate: float | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """A COCO document of the boxes that annotators would see.

    Args:
        images: A folder, one image or a video.
        keep_all: Keep the low scores too. They are never drawn.
        draw: A folder for copies with the boxes on. For one image or video, a file name will do.
        frame_rate: Frames a second. By default all of a video's, and one of those in a folder.
    """
    source = Path(images)
    if not source.exists():
        raise UserError(f"There is no {source}. Give a folder of images, an image or a video.")
    target = drawing_target(source, Path(draw)) if draw and distributed.is_leader() else None
    target = distributed.gathered(target)[0]
    if source.is_file() and is_video(source):
        detected = _on_video(model, source, target, frame_rate, progress)
    else:
        detected = _on_images(model, source, target, frame_rate, progress)
    found = [
        (image, boxes if keep_all else _shown(model, image, boxes)) for image, boxes in detected
    ]
    found = sorted(distributed.united(found), key=lambda pair: pair[0].name)
    return coco_document(model.classes, dict(enumerate(found, start=1)), scores=True)


def detections(
    model: Model, images: Sequence[ImageFile], progress: Progress = silent
) -> Iterator[tuple[ImageFile, Boxes]]:
    """Yield each readable image with all its boxes, whatever their scores."""
    for _, image in zip(tracked(images, "Predicting", progress), model.ahead(images), strict=True):
        try:
            yield image, model.detect(image)
        except ImageError as error:
            log.warning("Left out %s", error)


def _shown(model: Model, image: ImageFile, detected: Boxes) -> Boxes:
    boxes = model.suggestions(detected)
    if len(model.likely(detected)) > MOST_SUGGESTIONS:
        log.warning(
            "%s: kept only the likeliest %d boxes. --all keeps every one.", image.name, len(boxes)
        )
    return boxes


def _on_images(
    model: Model, source: Path, target: Path | None, rate: float | None, progress: Progress
) -> Iterator[tuple[ImageFile, Boxes]]:
    if source.is_dir():
        images = readable_images(source, progress, FRAME_RATE if rate is None else rate)
    else:
        images = [inspect_image(source.parent, source.name)]
    for image, detected in detections(model, distributed.shard(images), progress):
        if target:
            drawn = with_boxes(read_image(image.path), model.suggestions(detected), model.classes)
            write_picture(target / image.name if source.is_dir() else target, drawn)
        yield image, detected


def _on_video(
    model: Model, video: Path, target: Path | None, rate: float | None, progress: Progress
) -> Iterator[tuple[ImageFile, Boxes]]:
    if not distributed.is_leader():  # frames are decoded and drawn in order
        return
    frames = read_frames(video, rate)
    if not (first := next(frames, None)):
        raise UserError(f"{video}: no frame can be decoded; save it as MP4 with the H.264 codec")
    frames, fps = chain([first], frames), min(rate or first.fps, first.fps)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        write = target and stack.enter_context(video_writer(target, first.picture.size, fps))
        while batch := list(islice(frames, FRAMES_AT_ONCE)):
            images = [_as_image(video, f, scratch / f"{n}.bmp") for n, f in enumerate(batch)]
            for frame, image in zip(batch, model.ahead(images), strict=True):
                detected = model.detect(image)
                if write:
                    write(with_boxes(frame.picture, model.suggestions(detected), model.classes))
                progress("Predicting", frame.share)
                yield image, detected
    progress("Predicting", 1.0)


def _as_image(video: Path, frame: Frame, path: Path) -> ImageFile:
    """Write a frame as a file for the detector. BMP is fast and lossless."""
    frame.picture.save(path)
    name = VideoTime(video.name, frame.seconds).frame_name
    return replace(inspect_image(path.parent, path.name), name=name)
