"""What a team lead should do next."""

from collections.abc import Sequence
from typing import NamedTuple

from backend.monitoring.finishing import FinishingStatus
from backend.monitoring.scores import ClassRow
from backend.monitoring.workload import Workload
from backend.store.database import Store
from backend.store.learning import Round
from backend.utils.wording import counted
from ubt_core.evaluation.scores import Scores

RECENT_LABELS = 50
WORTHWHILE_GAIN = 0.02
GOOD_ENOUGH = 0.9
FEW_BOXES = 20
MOST_NAMED = 8


class Advice(NamedTuple):
    headline: str
    details: list[str]

    @property
    def sentences(self) -> list[str]:
        return [f"{self.headline}.", *self.details]


class Gain(NamedTuple):
    """What the latest labels added to edits saved, on the held-out images."""

    labels: int
    edits_saved: float


def advise_at_the_end(workload: Workload, in_review: int, as_of: str | None) -> Advice:
    """The advice when the queue is empty. `as_of` gives the age of counts that may be outdated."""
    details = list(workload.loose_ends)
    if in_review:
        details.append(f"Label Studio's Review tab lists {counted(in_review, 'image')} to check.")
    if not workload.total:
        return Advice("There are no images yet", details)
    if as_of:
        return Advice(f"The queue was empty when Label Studio was last read, {as_of}", details)
    if details:
        return Advice("The queue is empty, but some images still need a person", details)
    if workload.model_labelled:
        shares = f"People labelled {workload.labelled:,} and the model {workload.model_labelled:,}."
        return Advice("The doubtful images are done", [shares, "Export the dataset."])
    return Advice("Every image is labelled", ["Export the dataset."])


def advise(
    workload: Workload,
    finishing: FinishingStatus,
    scores: Scores | None,
    classes: Sequence[ClassRow],
    gain: Gain | None,
) -> Advice:
    """The advice while the queue still holds images."""
    if finishing.audit_left:
        return Advice(f"Label the audit: {counted(finishing.audit_left, 'image')} to go", [])
    if workload.model_labelled:
        return Advice(
            f"Label the doubtful images: {workload.in_queue:,} to go", workload.loose_ends
        )
    details = _classes_in_need(classes, scores) if workload.labelled else []
    if not scores:
        note = "The first score comes when five images with the model's boxes are labelled."
        return Advice("Keep labelling", [note, *details])
    if gain:
        points = f"{100 * gain.edits_saved:+.0f} points"
        details.insert(0, f"The last {gain.labels} labels moved edits saved by {points}.")
    good = all(share and share.low >= GOOD_ENOUGH for share in (scores.precision, scores.recall))
    if good and not finishing.latest:
        remedy = "`ubt finish`, or Finish on the status page, says how many it could take."
        return Advice("The model may be good enough to label the easy images", [remedy, *details])
    if gain and gain.edits_saved < WORTHWHILE_GAIN:
        headline = "The model has stopped improving: label on only if you need more images"
        return Advice(headline, details)
    return Advice("Keep labelling", details)


def recent_gain(store: Store, latest: Round | None) -> Gain | None:
    if not latest or not latest.metrics:
        return None
    earlier = store.overview.validated_round(latest.number, latest.labels_seen - RECENT_LABELS)
    if not earlier or not earlier.metrics:
        return None
    gain = latest.metrics.gain_over(earlier.metrics)
    return None if gain is None else Gain(latest.labels_seen - earlier.labels_seen, gain)


def _classes_in_need(classes: Sequence[ClassRow], overall: Scores | None) -> list[str]:
    """Name the classes with few boxes, or with a recall clearly below that of all classes."""
    usual = overall.recall.value if overall and overall.recall else 0
    needy = [
        f"{row.name} ({row.boxes:,} so far)"
        for row in classes
        if row.boxes < FEW_BOXES
        or (row.scores and row.scores.recall and row.scores.recall.high < usual)
    ]
    more = f" and {len(needy) - MOST_NAMED} more" if len(needy) > MOST_NAMED else ""
    return [f"More boxes would help: {', '.join(needy[:MOST_NAMED])}{more}."] if needy else []
