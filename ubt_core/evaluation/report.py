"""A model's scores on a set of labelled images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ubt_core.evaluation.average_precision import AveragePrecision
from ubt_core.evaluation.comparison import Comparison, confusion_matrix, worst_images
from ubt_core.evaluation.scores import Scores, score
from ubt_core.structures.boxes import Boxes, Floats, Integers
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example

WORST_IMAGES = 12


class Row(NamedTuple):
    """The figures of one class, or of all. AP runs from 0 to 100, and is None with no true box."""

    ap: float | None
    ap50: float | None
    scores: Scores

    def as_dict(self) -> dict[str, Any]:
        _, true, shown, right, precision, recall, edits_saved = self.scores
        return {
            "ap": self.ap,
            "ap50": self.ap50,
            "precision": precision and precision.value,
            "precision_interval": precision and [precision.low, precision.high],
            "recall": recall and recall.value,
            "recall_interval": recall and [recall.low, recall.high],
            "edits_saved": edits_saved,
            "true_boxes": true,
            "shown_boxes": shown,
            "right_boxes": right,
        }


@dataclass(frozen=True)
class Report:
    """AP counts every box. All else counts the boxes that annotators would see.

    Attributes:
        curves: For each class with a true box, its precision at each hundredth of recall.
        confusion: As `confusion_matrix` gives it.
        worst: The images that need most edits.
        trained_on: The names of the images that the model has learned from.
    """

    classes: list[str]
    threshold: float
    overall: Row
    by_class: dict[str, Row]
    curves: dict[str, Floats]
    confusion: Integers
    worst: list[tuple[ImageFile, Comparison]]
    trained_on: Sequence[str]
    warnings: Sequence[str]

    @classmethod
    def of(
        cls,
        classes: list[str],
        examples: Sequence[Example],
        ap: AveragePrecision,
        shown: Sequence[Boxes],
        threshold: float,
        trained_on: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> Report:
        compared = [Comparison.of(s, e.targets) for s, e in zip(shown, examples, strict=True)]
        rows = [
            Row(ap.ap_by_class[n], ap.ap50_by_class[n], score(compared, n))
            for n in range(len(classes))
        ]
        return cls(
            classes,
            threshold,
            Row(ap.ap, ap.ap50, score(compared)),
            {c: r for c, r in zip(classes, rows, strict=True) if r.scores.true or r.scores.shown},
            {name: ap.curves[n] for n, name in enumerate(classes) if rows[n].scores.true},
            confusion_matrix(compared, len(classes)),
            [(examples[n].image, compared[n]) for n in worst_images(compared, WORST_IMAGES)],
            trained_on,
            warnings,
        )

    def as_dict(self) -> dict[str, Any]:
        """What `ubt evaluate --json` prints."""
        return {
            "images": self.overall.scores.images,
            "threshold": self.threshold,
            **self.overall.as_dict(),
            "classes": {name: row.as_dict() for name, row in self.by_class.items()},
            "confusion": {"classes": self.classes, "counts": self.confusion.tolist()},
            "worst_images": [
                {"file_name": image.name, "missed": each.missed, "spurious": each.spurious}
                for image, each in self.worst
            ],
            "trained_on": list(self.trained_on),
            "warnings": list(self.warnings),
        }
