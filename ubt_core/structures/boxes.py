"""The one box type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Boxes:
    """The boxes of one image.

    Attributes:
        xyxy: (N, 4) left, top, right and bottom, as fractions of the image as displayed.
        classes: (N,) class indices, from 0.
        scores: (N,) confidences; 1 for a person's boxes.
    """

    xyxy: Floats
    classes: Integers
    scores: Floats

    def __post_init__(self) -> None:
        count = len(self.classes)
        if self.xyxy.shape != (count, 4) or self.scores.shape != (count,):
            raise ValueError(
                f"{count} classes do not fit boxes {self.xyxy.shape} and scores {self.scores.shape}"
            )

    @classmethod
    def of(cls, xyxy: ArrayLike, classes: ArrayLike, scores: ArrayLike | None = None) -> Boxes:
        corners = np.asarray(xyxy, dtype=np.float64).reshape(-1, 4)
        confidences = np.ones(len(corners)) if scores is None else np.asarray(scores, np.float64)
        return cls(corners, np.asarray(classes, dtype=np.int64), confidences)

    @classmethod
    def empty(cls) -> Boxes:
        return cls.of([], [])

    @classmethod
    def join(cls, parts: Sequence[Boxes]) -> Boxes:
        parts = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.xyxy for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )

    @classmethod
    def from_pixel_xywh(
        cls, xywh: ArrayLike, classes: ArrayLike, size: tuple[int, int], scores: ArrayLike | None
    ) -> Boxes:
        """Boxes from COCO's format, on an image of `size` (width, height)."""
        x, y, width, height = np.asarray(xywh, dtype=np.float64).reshape(-1, 4).T
        corners = np.stack([[x, y], [x + width, y + height]])
        xyxy = np.concatenate([corners.min(0), corners.max(0)]).T
        return cls.of(xyxy / (size * 2), classes, scores)

    def pixel_xywh(self, size: tuple[int, int]) -> Floats:
        pixels = self.xyxy * (size * 2)
        return np.hstack([pixels[:, :2], pixels[:, 2:] - pixels[:, :2]])

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, index: slice | Mask | Integers) -> Boxes:
        return Boxes(self.xyxy[index], self.classes[index], self.scores[index])

    @property
    def areas(self) -> Floats:
        return _areas(self.xyxy)

    def above(self, threshold: float | Floats) -> Boxes:
        """The boxes that score strictly above the threshold, which may differ for each box."""
        return self[self.scores > threshold]

    def renumbered(self, new_number: Callable[[int], int | None]) -> Boxes:
        """The boxes with new class numbers, without those whose class maps to None."""
        numbers = map(new_number, self.classes.tolist())
        classes = np.array([-1 if number is None else number for number in numbers], np.int64)
        return replace(self, classes=classes)[classes >= 0]

    def best_first(self) -> Boxes:
        return self[np.argsort(-self.scores, kind="stable")]

    def clipped(self) -> Boxes:
        """Cut to the image. Boxes with nothing inside it are dropped."""
        inside = replace(self, xyxy=self.xyxy.clip(0, 1))
        return inside[inside.areas > 0]

    def seen_through(self, window: Floats) -> Boxes:
        """Relative to an xyxy window, unclipped. A window with left > right mirrors them."""
        corners = (self.xyxy.reshape(-1, 2, 2) - window[:2]) / (window[2:] - window[:2])
        return replace(self, xyxy=np.sort(corners, axis=1).reshape(-1, 4))

    def placed_in(self, window: Floats) -> Boxes:
        """Undoes `seen_through`."""
        corners = self.xyxy.reshape(-1, 2, 2) * (window[2:] - window[:2]) + window[:2]
        return replace(self, xyxy=np.sort(corners, axis=1).reshape(-1, 4))

    def iou(self, other: Boxes) -> Floats:
        """(N, M) intersection over union."""
        ours, theirs = self.xyxy[:, None], other.xyxy[None]
        starts = np.maximum(ours[..., :2], theirs[..., :2])
        ends = np.minimum(ours[..., 2:], theirs[..., 2:])
        shared = _areas(np.concatenate([starts, ends], axis=-1))
        return shared / (self.areas[:, None] + other.areas - shared).clip(min=1e-12)


def _areas(xyxy: Floats) -> Floats:
    return (xyxy[..., 2:] - xyxy[..., :2]).clip(min=0).prod(-1)
