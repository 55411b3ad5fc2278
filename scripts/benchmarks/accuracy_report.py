"""The table and the plots of the accuracy benchmark's runs."""

import json
import statistics
from collections import defaultdict

from matplotlib.figure import Figure

COLUMNS = {
    "ap": "AP",
    "ap50": "AP50",
    "saved": "Saved %",
    "strict": "Strict %",
    "best_saved": "Best saved %",
    "divergence": "KL",
    "fit_seconds": "Fit s",
    "peak_mb": "Peak MB",
}
PLOTTED = {"ap": "AP", "saved": "Edits saved, %"}


def report(folder):
    seeds = defaultdict(list)
    for line in (folder / "runs.jsonl").read_text().splitlines():
        run, figures = json.loads(line).values()
        name = run["dataset"] + (f" {run['mosaic']} × {run['mosaic']}" if run["mosaic"] > 1 else "")
        length = f"{run['steps']} steps" if run["steps"] else f"{run['seconds']:g} s"
        length += f", {run['threads']} thread{'s' * (run['threads'] > 1)}"
        seeds[name, length, run["labels"], run["images"], run["method"]].append(figures)
    rows = [["Set", "Training", "Labels", "Images", "Method", "Seeds", *COLUMNS.values()]]
    rows.append(["---"] * len(rows[0]))
    for key, runs in sorted(seeds.items()):
        rows.append([*key, len(runs), *(cell(runs, column) for column in COLUMNS)])
    table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    (folder / "table.md").write_text(table, encoding="utf-8")
    print(table)
    if seeds:
        plot(seeds).savefig(folder / "curves.png", dpi=80)


def cell(runs, column):
    if not (values := [run[column] for run in runs if column in run]):
        return ""
    digits = {"divergence": 2, "fit_seconds": 0, "peak_mb": 0}.get(column, 1)
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{spread}"


def plot(seeds):
    """A column for each set, and a line for each method and training length."""
    lines = defaultdict(list)
    for (name, length, labels, _, method), runs in sorted(seeds.items()):
        lines[name, f"{method}, {length}"].append((labels, runs))
    names, kinds = (sorted({key[part] for key in lines}) for part in (0, 1))
    figure = Figure(figsize=(1 + 3 * len(names), 5.5), layout="constrained")
    grid, legend = figure.subplots(len(PLOTTED), len(names), squeeze=False, sharex=True), {}
    for row, (column, title) in zip(grid, PLOTTED.items(), strict=True):
        row[0].set_ylabel(title)
        for (name, kind), points in lines.items():
            axes = row[names.index(name)]
            means = [statistics.mean(run[column] for run in runs) for _, runs in points]
            labels = [count for count, _ in points]
            [legend[kind]] = axes.plot(labels, means, "o-", color=f"C{kinds.index(kind)}")
            axes.set_xscale("log")
            axes.grid(alpha=0.3)
    counts = sorted({key[2] for key in seeds})
    for name, top, bottom in zip(names, grid[0], grid[-1], strict=True):
        top.set_title(name)
        bottom.set_xlabel("Labelled images")
        bottom.set_xticks(counts, counts)
        bottom.minorticks_off()
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4)
    return figure
