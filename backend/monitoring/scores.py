"""How good the model is, from the boxes that it gave images before anyone labelled them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from backend.labels.reading import read_task
from backend.store.database import Store
from backend.store.learning import Round
from backend.store.schema import Schema
from ubt_core.evaluation.audit_plan import LEAST_HISTORY, RECENT_IMAGES, Prediction, newer_half
from ubt_core.evaluation.comparison import Comparison
from ubt_core.evaluation.scores import Scores, score
from ubt_core.structures.targets import Example

LEANING = (
    "They tend to be too low, because hard images are served first and the model has improved "
    "since. They are too high if annotators leave wrong boxes in place."
)


class RecentLabel(NamedTuple):
    task: int
    prediction: Prediction
    example: Example


@dataclass(frozen=True)
class RecentScores:
    """The latest labels, each with its comparison, and the scores of the live classes by number."""

    labels: list[RecentLabel]
    comparisons: list[Comparison]
    overall: Scores
    by_class: dict[int, Scores]


class ClassRow(NamedTuple):
    """A live class: people's boxes, its recent scores, and its AP50 on the held-out images."""

    number: int
    name: str
    boxes: int
    scores: Scores | None
    held_out_ap50: float | None


_latest_scores: dict[Path, tuple[tuple[int, Schema], RecentScores | None]] = {}


def recent_labels(store: Store, schema: Schema, *, audited: bool = True) -> list[RecentLabel]:
    """Oldest first. Images from an audit are among them only if `audited`."""
    predictions = store.predictions.last_labelled(2 * RECENT_IMAGES, audited=audited)
    tasks = filter(None, map(store.tasks.get, newer_half(list(predictions))))
    return [
        RecentLabel(task.id, live_prediction(predictions[task.id], schema), label.example)
        for task in tasks
        if (label := read_task(task, schema))
    ]


def live_prediction(prediction: Prediction, schema: Schema) -> Prediction:
    return Prediction(*map(schema.live_boxes, prediction))


def recent_scores(store: Store, schema: Schema) -> RecentScores | None:
    """The scores on the latest labels, cached until a label changes."""
    state = store.tasks.last_label_change(), schema
    known_state, scores = _latest_scores.get(store.folder, (None, None))
    if state != known_state:
        scores = _scores(store, schema)
        _latest_scores[store.folder] = state, scores
    return scores


def _scores(store: Store, schema: Schema) -> RecentScores | None:
    """Score the latest labels, except an audit's, whose images were chosen for being easy."""
    labels = recent_labels(store, schema, audited=False)
    if len(labels) < LEAST_HISTORY:
        return None
    compared = [Comparison.of(each.prediction.shown, each.example.targets) for each in labels]
    by_class = {number: score(compared, number) for number in schema.live_classes()}
    return RecentScores(labels, compared, score(compared), by_class)


def class_rows(
    store: Store, schema: Schema, recent: RecentScores | None, validated: Round | None
) -> list[ClassRow]:
    numbers, live_numbers = schema.class_numbers(), schema.live_numbers()
    boxes: Counter[int | None] = Counter()
    for name, count in store.overview.box_counts().items():
        if name in numbers:
            boxes[live_numbers[numbers[name]]] += count
    metrics = validated.metrics if validated else None
    ap50 = dict(enumerate(metrics.ap50_by_class)) if metrics else {}
    scores = recent.by_class if recent else {}
    return [
        ClassRow(number, name, boxes[number], scores.get(number), ap50.get(number))
        for number, name in schema.live_classes().items()
    ]
