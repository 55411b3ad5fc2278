"""What `ubt evaluate` does."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ubt_core.api.inputs import read_job
from ubt_core.api.predicting import detections
from ubt_core.errors import UserError
from ubt_core.evaluation.average_precision import Matches, accumulate, max_detections
from ubt_core.evaluation.report import Report
from ubt_core.modeling.model import Model
from ubt_core.progress import Progress, silent, stage
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import FRAME_RATE
from ubt_core.structures.targets import Example, Targets
from ubt_core.utils import distributed

MOST_NAMED = 8

log = logging.getLogger(__name__)


def evaluate(
    model: Model,
    images: Path | str,
    annotations: Path | str,
    *,
    split: str | None = None,
    frame_rate: float = FRAME_RATE,
    progress: Progress = silent,
) -> Report:
    """Score a model on the labelled images of a folder. Classes are matched by name.

    Args:
        annotations: Labels in any format that `fit` reads.
        split: Score only the images that the labels put in "train", "val" or "test".
        frame_rate: The frames a second that were labelled, of any videos in the folder.
    """
    _, named, labelled = read_job(Path(images), Path(annotations), progress, frame_rate)
    labelled = _of_split(labelled, split, annotations)
    classes, examples, warnings = _in_model_classes(model.classes, named, labelled)
    seen = sorted(e.image.name for e in examples if e.image.key in model.trained_on)
    if seen:
        warnings.append(
            f"The model was trained on {len(seen)} of these {len(examples)} images, so the scores "
            f"are too high. They are {_listed(seen)}."
        )
    elif not model.trained_on:
        warnings.append("The model has no record of its training images. Check that these are new.")
    for warning in warnings if distributed.is_leader() else []:
        log.warning("Warning: %s", warning)

    by_image, most = {example.image: example for example in examples}, max_detections(examples)
    own = []
    for image, boxes in detections(model, distributed.shard(list(by_image)), progress):
        matches = Matches.of(boxes, by_image[image].targets, len(classes), most)
        own.append((image, matches, model.suggestions(boxes)))
    results = sorted(distributed.united(own), key=lambda result: result[0].name)
    with stage("Scoring", progress):
        examples = [by_image[image] for image, _, _ in results]
        ap = accumulate([matches for _, matches, _ in results], examples, classes)
        shown = [boxes for _, _, boxes in results]
        return Report.of(classes, examples, ap, shown, model.threshold, seen, warnings)


def _of_split(examples: Sequence[Example], split: str | None, source: Path | str) -> list[Example]:
    chosen = [example for example in examples if split in (None, example.split)]
    if not any(len(example.targets.boxes) for example in chosen):
        splits = sorted({example.split for example in examples if example.split})
        has = f"Its splits are {_listed(splits)}" if splits else "It names no splits"
        raise UserError(f"{source} has no boxes in the split {split}. {has}.")
    return chosen


def _in_model_classes(
    known: Sequence[str], named: Sequence[str], examples: Sequence[Example]
) -> tuple[list[str], list[Example], list[str]]:
    """The model's classes and then any others, the examples renumbered to match, and warnings."""
    used = np.unique(Boxes.join([example.targets.boxes for example in examples]).classes)
    unlearned = [named[index] for index in used if named[index] not in known]
    unlabelled = [name for name in known if name not in named]
    if unlearned and (unlabelled or len(unlearned) == len(used)):
        raise UserError(
            f"The class names differ: the labels have {_listed(unlearned)}, and the model has "
            f"{_listed(unlabelled or known)}. Rename them in the labels or in the model's "
            "model.json, or check that these belong together."
        )
    warnings = []
    if unlearned:
        warnings.append(f"The model has no class {_listed(unlearned)}. Those count as missed.")
    if unlabelled:
        warnings.append(f"The labels have no class {_listed(unlabelled)}. Those are not scored.")
    classes = list(dict.fromkeys([*known, *named]))
    numbers = np.array([classes.index(name) for name in named])
    unnamed = frozenset(map(classes.index, unlabelled))

    def renumbered(old: Targets) -> Targets:
        boxes, ignored = (replace(b, classes=numbers[b.classes]) for b in (old.boxes, old.ignored))
        return Targets(boxes, ignored, unnamed | set(numbers[list(old.unknown_classes)].tolist()))

    return classes, [replace(e, targets=renumbered(e.targets)) for e in examples], warnings


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(f"“{name}”" for name in names[:MOST_NAMED]) + more
