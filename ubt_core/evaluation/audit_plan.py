"""Chooses the images that a model could finish, their score threshold, and the audit's size.

A plan is only a forecast. A poor one wastes an audit, but cannot weaken what an audit accepts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ubt_core.evaluation.audit import Quality, risk_of, unopened_bound
from ubt_core.evaluation.comparison import Comparison
from ubt_core.evaluation.forecast import Forecast, Forecaster
from ubt_core.evaluation.intervals import effective_size, lower_bound
from ubt_core.evaluation.scores import box_counts
from ubt_core.structures.boxes import Boxes, Floats, Integers
from ubt_core.structures.targets import Targets

LEAST_HISTORY = 5
RECENT_IMAGES = 60
POWER = 0.8
"""The audit is sized so that each figure passes this often, if the forecast is right."""
THRESHOLDS = np.arange(0.2, 0.96, 0.025).round(3)
GRID = 30
"""How many numbers of images, and how many audit sizes, are tried."""


class Prediction(NamedTuple):
    """A model's boxes on one image: those it would show, and those that scored too low."""

    shown: Boxes
    hidden: Boxes

    @property
    def boxes(self) -> Boxes:
        return Boxes.join(self)


@dataclass(frozen=True)
class Plan[K]:
    """What to audit, or `advice` on why there is nothing.

    Attributes:
        boxes: The images that the model could take, the audit's among them, each with its boxes.
        expected: The forecast for those images.
    """

    boxes: dict[K, Boxes] = field(default_factory=dict)
    audit_size: int = 0
    threshold: float = 1.0
    expected: Quality | None = None
    advice: str = ""

    @property
    def unopened(self) -> int:
        return len(self.boxes) - self.audit_size


class _Choice(NamedTuple):
    images: Integers
    audit_size: int
    threshold: float
    shares: Floats


def newer_half[K](history: Sequence[K]) -> Sequence[K]:
    """The newer half of the history.

    Older predictions came from weaker models, and would understate the current one.
    """
    return history[-min(max(len(history) // 2, 2 * LEAST_HISTORY), RECENT_IMAGES) :]


def plan_audit[K](
    history: Sequence[tuple[Prediction, Targets]],
    remaining: Mapping[K, Prediction],
    wanted: Quality,
    attempt: int = 1,
) -> Plan[K]:
    """The plan that leaves most images unopened.

    Args:
        history: The `newer_half` of the predictions that were made before their labels.
        remaining: The present model's predictions on the images that are still open.
    """
    keys, risk = list(remaining), risk_of(attempt)
    if not keys:
        return Plan(advice="No image is left for the model to take.")
    if sum(len(prediction.shown) > 0 for prediction, _ in history) < LEAST_HISTORY:
        return Plan(advice="Too few pre-filled images are labelled to judge the model. Label more.")
    forecaster = Forecaster.fit([Comparison.of(p.boxes, targets) for p, targets in history])
    predictions = [remaining[key].boxes for key in keys]
    expected, design_effects = forecaster.forecast(predictions), _design_effects(history, risk)
    choice = _best_choice(expected, design_effects, wanted, risk)
    if not choice:
        return Plan(advice=_advice(expected, design_effects, wanted, risk))
    boxes = {keys[n]: predictions[n].above(choice.threshold) for n in sorted(choice.images)}
    forecast = Quality(*choice.shares.round(3).clip(max=0.999).tolist())
    return Plan(boxes, choice.audit_size, choice.threshold, forecast)


def _design_effects(history: Sequence[tuple[Prediction, Targets]], risk: float) -> Floats:
    """The design effects of precision and recall: how many boxes count as one independent box."""
    right, *totals = box_counts([Comparison.of(p.shown, targets) for p, targets in history])
    return np.array([max(t.sum(), 1) / max(effective_size(right, t, risk), 1) for t in totals])


def _best_choice(
    expected: Forecast, design_effects: Floats, wanted: Quality, risk: float
) -> _Choice | None:
    """Try each threshold, with the easiest so many images, and each size of audit.

    Of the plans that leave most images unopened, the best has the widest margin over the goal.
    """
    goal = np.array([wanted.precision, wanted.recall])
    taken = np.unique(np.linspace(1, len(expected.true), GRID).round().astype(int))
    sizes = np.unique(np.geomspace(2, max(len(expected.true), 2), 2 * GRID).round().astype(int))
    best, best_merit = None, 1.0
    for threshold in THRESHOLDS.tolist():
        counts = expected.counts(threshold)
        order = np.argsort(goal @ counts[1:] - 2 * counts[0], kind="stable")
        right, shown, true = counts[:, order].cumsum(axis=1)[:, taken - 1]
        totals = np.column_stack([shown, true]).clip(min=1e-9)
        shares = right[:, None] / totals
        with_boxes = (counts[1, order] > 0).cumsum()[taken - 1] / taken

        margins = (shares - goal).min(axis=1, keepdims=True)  # below 1, so they only break ties
        merits = taken[:, None] - sizes + margins
        rows, columns = ((margins > 0) & (merits > best_merit)).nonzero()
        audited, unopened = sizes[columns, None], (taken[rows] - sizes[columns])[:, None]
        size = totals[rows] / taken[rows, None] * audited / design_effects
        unlucky = lower_bound(shares[rows], size, 1 - POWER)
        used = with_boxes[rows, None]
        bounds = unopened_bound(unlucky, size, audited * used, unopened * used, risk)
        gains = merits[rows, columns] * (bounds >= goal).all(axis=1)
        if gains.any():
            best_merit, row, column = gains.max(), rows[gains.argmax()], columns[gains.argmax()]
            best = _Choice(order[: taken[row]], int(sizes[column]), threshold, shares[row])
    return best


def _advice(expected: Forecast, design_effects: Floats, wanted: Quality, risk: float) -> str:
    """Name the nearest request, in steps of five points, that would have a plan."""
    advice = f"No audit of the remaining {len(expected.true):,} images is likely to show {wanted}. "
    for step in np.arange(0.05, min(wanted.precision, wanted.recall) - 0.2, 0.05).tolist():
        less = Quality(round(wanted.precision - step, 4), round(wanted.recall - step, 4))
        if choice := _best_choice(expected, design_effects, less, risk):
            unopened = len(choice.images) - choice.audit_size
            return advice + (
                f"Label more images, or ask for less: at {less}, the model could take "
                f"{unopened:,} after an audit of {choice.audit_size:,}."
            )
    return advice + "Go on labelling: the model is not good enough yet, or too few images are left."
