"""The tables and the plot for a folder of runs by `job run`, all with one pace."""

import json
from collections import defaultdict

import numpy as np

from scripts.benchmarks.hindsight import best_edits_saved
from ubt_core.evaluation.edits import Review
from ubt_core.evaluation.suspects import suspicion
from ubt_core.selection.orders import DEFAULT_ORDER
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Targets
from ubt_core.utils.plots import Plot, draw

TOP_SUSPECTS = 20


def report(folder):
    runs = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    if len(paces := {run["seconds"] for run in runs}) != 1:
        raise SystemExit(f"{folder} must hold runs of one pace, and has {len(paces)}.")
    print(f"Simulated jobs, at {paces.pop()} s an image.")
    clean = [run for run in runs if not run["faults"]]
    table("Edits saved", edits_saved(clean))
    table("Points lost to the best threshold in hindsight", threshold_gaps(clean))
    table("Label issues", suspects([run for run in runs if run["faults"]]))
    if clean:
        draw(folder / "curves.png", {s: charts(own) for s, own in grouped(clean, "set").items()})
    if any(lines := gains(clean)):
        ups = "Edits saved so far, points", "AP on test images"
        plots = [Plot("Minutes", up, own) for up, own in zip(ups, lines, strict=True) if own]
        draw(folder / "gain.png", {"The gain from unlabelled images, in simulated jobs": plots})


def table(title, rows):
    """Print rows that are keyed by set and variant, then each variant's mean over the sets."""
    if not rows:
        return
    by_variant = defaultdict(list)
    for (_, variant), row in rows.items():
        by_variant[variant].append(list(row.values()))
    lines = [(*key, row.values()) for key, row in rows.items()]
    lines += [(f"mean of {len(r)}", v, np.mean(r, 0)) for v, r in by_variant.items() if len(r) > 1]
    columns = ["Set", "Variant", *next(iter(rows.values()))]
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, variant, values in lines:
        print(f"| {name} | {variant} |", " | ".join(f"{round(v, 1):g}" for v in values), "|")


def grouped(runs, key):
    groups = defaultdict(list)
    for run in runs:
        groups[key(run) if callable(key) else run[key]].append(run)
    return groups


def boxes(rows):
    return Boxes.of(**rows) if rows else Boxes.empty()


def review(visits):
    shown = [boxes(None if visit["held_out"] else visit["shown"]) for visit in visits]
    return Review.of(shown, [Targets(boxes(visit["true"])) for visit in visits])


def first_boxes(run):
    shown = (n for n, visit in enumerate(run["visits"], start=1) if boxes(visit["shown"]))
    return next(shown, np.nan)


def edits_saved(runs):
    rows = {}
    for name, own in grouped(runs, lambda run: (run["set"], run["variant"])).items():
        whole = review([visit for run in own for visit in run["visits"]])
        rows[name] = {
            "Runs": len(own),
            "Images": np.mean([len(run["visits"]) for run in own]),
            "First boxes": np.mean([first_boxes(run) for run in own]),
            "Saved %": 100 * whole.edits_saved(),
            "Strict %": 100 * whole.edits_saved(strict=True),
        }
    return rows


def predicted(visit):
    return Boxes.join([boxes(visit["shown"]), boxes(visit["hidden"])])


def threshold_gap(visits):
    """In points of edits saved, against the best single threshold for these visits."""
    offered = [Boxes.empty() if visit["held_out"] else predicted(visit) for visit in visits]
    hindsight = Review.of(offered, [Targets(boxes(visit["true"])) for visit in visits])
    return 100 * (best_edits_saved(hindsight) - review(visits).edits_saved())


def threshold_gaps(runs):
    rows = {}
    for name, own in grouped(runs, lambda run: (run["set"], run["variant"])).items():
        left = [point["open"] for run in own for point in run["checkpoints"] if point["open"]]
        gaps = [threshold_gap([each | {"held_out": False} for each in images]) for images in left]
        rows[name] = {
            "Over the job": np.mean([threshold_gap(run["visits"]) for run in own]),
            "On open images, mean": np.mean(gaps or np.nan),
            "Widest": max(gaps, default=np.nan),
        }
    return rows


def strength(visit):
    before = visit["shown"] and predicted(visit)
    found = suspicion(Targets(boxes(visit["true"])), boxes(visit["now"]), before)
    return found.strength if found else 0.0


def suspects(runs):
    rows = {}
    for name, own in grouped(runs, lambda run: (run["set"], run["variant"])).items():
        ranked = [sorted(run["visits"], key=strength, reverse=True) for run in own]
        rows[name] = {
            "Runs": len(own),
            "Images": np.mean([len(visits) for visits in ranked]),
            f"Faulty in the top {TOP_SUSPECTS} %": _faulty(v[:TOP_SUSPECTS] for v in ranked),
            "Chance %": _faulty(ranked),
        }
    return rows


def _faulty(lists):
    return 100 * np.mean([visit["faulty"] for visits in lists for visit in visits])


def charts(runs):
    saved, ap = {}, {}
    for name, own in grouped(runs, "variant").items():
        ends = range(5, min(len(run["visits"]) for run in own) + 1, 5)
        so_far = (review([v for run in own for v in run["visits"][:end]]) for end in ends)
        saved[name] = [(end, 100 * r.edits_saved()) for end, r in zip(ends, so_far, strict=True)]
        scored = [point for run in own for point in run["checkpoints"] if point["ap"] is not None]
        by_images = grouped(scored, "images").items()
        ap[name] = [(images, np.mean([p["ap"] for p in points])) for images, points in by_images]
    plots = [Plot("Images reviewed", "Edits saved so far, %", saved)]
    return plots + [Plot("Images reviewed", "AP", ap)] * any(ap.values())


def gains(runs):
    """For edits saved and for AP: each set's lead over its supervised job, by the minute."""
    lines, ours, theirs = ({}, {}), DEFAULT_ORDER, f"{DEFAULT_ORDER}, supervised"
    for name, own in grouped(runs, "set").items():
        for line, plot in zip(lines, charts(own), strict=False):
            baseline, minutes = dict(plot.lines.get(theirs, [])), own[0]["seconds"] / 60
            shared = [(n, value) for n, value in plot.lines.get(ours, []) if n in baseline]
            if shared:
                line[name] = [(n * minutes, value - baseline[n]) for n, value in shared]
    return lines
