"""Turning videos into images: frames at a steady rate, less near-duplicates, kept as JPEG files.

A video's frames lie in a folder named by its content, so a moved video keeps them.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ubt_core.errors import ImageError
from ubt_core.structures.image_file import VideoTime
from ubt_core.utils.files import staged

THUMBNAIL = (96, 54)
LEAST_CHANGE = 12
"""A frame is kept if its thumbnail differs from the last kept one by this much (of 255).

A difference hash would miss a small object that crosses the view of a fixed camera.
"""
SAMPLE_BYTES = 2**16


class VideoFrames:
    """The frames of the video `name` in `folder`, which are kept below `cache`."""

    def __init__(self, folder: Path, name: str, cache: Path) -> None:
        self._path, self._name = folder / name, name
        self._folder = cache / _fingerprint(self._path)

    def extract(self, rate: float) -> Iterator[float]:
        """Write the frames, unless that was done. Yields the share done at each frame."""
        if self._list(rate).exists():
            return
        from ubt_core.data.video import read_frames  # brings OpenCV

        kept, last = [], None
        for frame in read_frames(self._path, rate):
            thumbnail = np.asarray(frame.picture.resize(THUMBNAIL, Image.Resampling.BOX), np.int16)
            if last is None or np.abs(thumbnail - last).max() >= LEAST_CHANGE:
                kept.append(f"{round(frame.seconds * 1000):09d}.jpg")
                last = thumbnail
                if not (self._folder / kept[-1]).exists():
                    with staged(self._folder / kept[-1]) as draft:
                        frame.picture.save(draft, "JPEG", quality=95)
            yield frame.share
        with staged(self._list(rate)) as draft:
            draft.write_text(json.dumps(kept))

    def paths(self, rate: float | None = None) -> dict[str, Path]:
        """By name: the frames that `extract` kept at this rate, or all that are written so far."""
        if rate:
            paths = [self._folder / file for file in json.loads(self._list(rate).read_text())]
        else:
            paths = sorted(self._folder.glob("*.jpg"))
        return {VideoTime(self._name, int(path.stem) / 1000).frame_name: path for path in paths}

    def _list(self, rate: float) -> Path:
        return self._folder / f"rate-{rate:g}.json"


def _fingerprint(path: Path) -> str:
    """A hash of a video's size and three samples of it, as reading all of it can take minutes."""
    try:
        size = path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with path.open("rb") as file:
            for start in (0, size // 2, max(size - SAMPLE_BYTES, 0)):
                file.seek(start)
                digest.update(file.read(SAMPLE_BYTES))
    except OSError as error:
        raise ImageError(path, f"the file cannot be read ({error.strerror})") from error
    return digest.hexdigest()[:32]
