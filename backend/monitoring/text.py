"""The status as lines for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

from backend.monitoring.scores import LEANING
from backend.monitoring.status import Status
from backend.store.efforts import Effort
from backend.utils.wording import ago, counted, duration, percent, tenths
from ubt_core.evaluation.scores import Scores

WIDTH = 80

Topic = tuple[str, Sequence[str]]


def as_text(status: Status) -> str:
    return "\n".join(
        f"{'' if place else heading:<14}{line}"
        for heading, lines in (*_state(status), *_savings(status), *_quality(status))
        for place, line in enumerate(lines)
    )


def _state(status: Status) -> Iterator[Topic]:
    seconds, link, served = status.activity.seconds_left, status.link, status.served_round
    left = f", about {duration(seconds)} left" if seconds else ""
    yield "Now", [status.doing + left, *status.notes]
    yield from (("Problem", [problem]) for problem in status.problems)
    if status.running and link.studio_url:
        yield "Label Studio", [f"{link.public_url}/projects/{link.project}/data"]
        yield "Status page", [str(link.page_url)]
    tasks = status.workload.tasks.items()
    counts = ", ".join(f"{count:,} {state.replace('_', '-')}" for state, count in tasks if count)
    yield "Images", [f"{counts or 'none'}; synced {ago(status.synced_at)}"]
    if status.in_review:
        yield "Review", [f"{counted(status.in_review, 'image')} in Label Studio's Review tab"]
    if served:
        yield "Model", [f"{served.number}, {status.model_origin}"]


def _savings(status: Status) -> Iterator[Topic]:
    if not status.efforts:
        return
    lately, whole, control = status.lately, status.whole_job, status.control
    saved = f"{percent(lately.edits_saved)} lately, {percent(whole.edits_saved)} over the job"
    yield "Edits saved", [f"{saved} ({percent(whole.strict_edits_saved)} strict)"]
    yield "Boxes", [f"{whole.kept:,} pre-filled, {whole.clicked:,} clicked, {whole.drawn:,} drawn"]
    unaided = [f"{_pace(control)} on held-out images, with no pre-fill"] if control.images else []
    yield "Time", [f"{_pace(lately)} lately", *unaided]


def _pace(effort: Effort) -> str:
    per_box, per_image = tenths(effort.seconds_per_box), duration(effort.seconds_per_image)
    return f"{per_box} per box ({per_image} per image)"


def _quality(status: Status) -> Iterator[Topic]:
    if recent := status.recent:
        overall = recent.overall
        by_class = [f"  {row.name}: {_shares(row.scores)}" for row in status.classes if row.scores]
        source = f"These are for the last {overall.images} images, predicted before their labels."
        by_class = by_class if len(by_class) > 1 else []
        yield "Scores", [_shares(overall), *by_class, *textwrap.wrap(f"{source} {LEANING}", WIDTH)]
    if (model := status.validated_round) and (held := model.metrics):
        ap = f"AP50 {held.ap50:.0f}, AP {held.ap:.0f}, on {counted(len(held.by_image), 'image')}"
        shares = f"precision {held.precision}, recall {held.recall}, with 90% intervals"
        yield "Held out", [shares, f"{ap}, for model {model.number}"]
    if (trial := status.ablation).labels_seen:
        gain = trial.mutual_ap - trial.supervised_ap
        yield "Unlabelled", [f"{gain:+.1f} AP in one trial, at {trial.labels_seen} labels"]
    yield "Finishing", status.finishing.sentences
    yield "Advice", status.advice.sentences


def _shares(scores: Scores) -> str:
    def of(whole: int) -> str:
        return f"{scores.right / whole:.0%} ({scores.right:,} of {whole:,})" if whole else "–"

    return f"precision {of(scores.shown)}, recall {of(scores.true)}"
