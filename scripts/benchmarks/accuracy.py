"""Accuracy with few labels, by the training of `ubt fit`. It writes a table and plots.

Each DATASET is a folder with images/, train.json and test.json. The images are drawn with a fixed
shuffle, so seeds vary only the training. Features are cached, and runs that the output folder
already holds are not repeated. A run on one thread keeps time in CPU-seconds.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from scripts.benchmarks import peer
from scripts.benchmarks.accuracy_report import report
from scripts.benchmarks.hindsight import best_edits_saved
from scripts.benchmarks.samples import PROJECTED_ON, sample
from ubt_core.api.fitting import train
from ubt_core.api.inputs import feature_cache
from ubt_core.data.pool import Pool
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.evaluation.edits import Review
from ubt_core.modeling.registry import detector_named
from ubt_core.modeling.suppression import one_class_each
from ubt_core.structures.boxes import Boxes
from ubt_core.training.calibration import LEAST_SCORE
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import RECIPES, Length, Recipe

PAPER = RECIPES["paper"]
METHODS = {
    "default": Recipe(),
    "supervised": Recipe().supervised(),
    "paper": PAPER,
    "paper-no-ema": PAPER.model_copy(update={"ema": 0.0}),
    "paper-no-focal": PAPER.model_copy(update={"focal_gamma": 0.0}),
    "paper-neither": PAPER.model_copy(update={"ema": 0.0, "focal_gamma": 0.0}),
    "detectron2": Recipe(),
    "peer": None,
}


@dataclass(frozen=True)
class Run:
    dataset: str
    labels: int
    method: str
    seed: int
    images: int
    seconds: float
    steps: int
    mosaic: int
    threads: int


def measure(run, args):
    torch.set_num_threads(run.threads)
    folder = next(dataset for dataset in args.datasets if dataset.name == run.dataset)
    classes, examples = sample(folder / "train.json", run.images, run.mosaic)
    _, test = sample(folder / "test.json", args.test_images, run.mosaic)
    count = run.labels // run.mosaic**2
    started, extras = time.perf_counter(), {}
    if run.method == "peer":
        detected = peer.fit_and_detect(args.peer_weights, classes, examples[:count], test, run)
        threshold, offered = peer.THRESHOLD, list(map(one_class_each, detected))
    else:
        model = fit(run, classes, examples[:count], [example.image for example in examples[count:]])
        extras = {"fit_seconds": time.perf_counter() - started}
        model.save(model_folder(args.out, run.dataset, run.labels, run.method))
        detected = detections(model, test)
        threshold = model.threshold
        offered = list(map(replace(model, threshold=LEAST_SCORE).suggestions, detected))
        if run.method.startswith("paper"):
            extras["divergence"] = divergence(model, examples[count:], len(classes))
    review = Review.of(offered, [example.targets for example in test])
    scores = average_precision(detected, test, classes)
    whose = resource.RUSAGE_CHILDREN if run.method == "peer" else resource.RUSAGE_SELF
    return extras | {
        "ap": scores.ap,
        "ap50": scores.ap50,
        "saved": 100 * review.edits_saved(threshold),
        "strict": 100 * review.edits_saved(threshold, strict=True),
        "best_saved": 100 * best_edits_saved(review),
        "peak_mb": resource.getrusage(whose).ru_maxrss / 1024,
    }


def model_folder(out, dataset, labels, method="default"):
    """The last run's model, which the clicks benchmark takes."""
    return out / "models" / f"{dataset}-{labels}-{method}"


def fit(run, classes, labelled, unlabelled):
    kind = detector_named("detectron2" if run.method == "detectron2" else "fast")
    first = [*(example.image for example in labelled), *unlabelled][:PROJECTED_ON]
    learner = Learner(kind.for_images(first, feature_cache()), METHODS[run.method], run.seed)
    learner.suit(labelled)
    pool = Pool(classes, labelled, [] if run.method == "supervised" else unlabelled)
    length = Length(steps=run.steps) if run.steps else Length(run.seconds)
    clock = time.process_time if run.threads == 1 else time.perf_counter
    return train(learner, pool, length, clock=clock)


def detections(model, examples):
    return [model.detect(image) for image in model.ahead([e.image for e in examples])]


def divergence(model, unlabelled, class_count):
    """KL from the true class histogram to that of the pseudo-labels, each with one box added."""
    found = detections(model, unlabelled)
    pseudo = Boxes.join([one_class_each(boxes).above(PAPER.threshold) for boxes in found])
    true = Boxes.join([example.targets.boxes for example in unlabelled])
    p, q = (1 + np.bincount(boxes.classes, minlength=class_count) for boxes in (true, pseudo))
    return float((p / p.sum() * np.log(p / p.sum() / (q / q.sum()))).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", type=Path, metavar="DATASET")
    parser.add_argument("--out", type=Path, default=Path("test-results/accuracy"), metavar="FOLDER")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["default"])
    parser.add_argument("--labels", nargs="+", type=int, default=[20])
    parser.add_argument("--images", type=int, default=140, help="labelled and unlabelled")
    parser.add_argument("--test-images", type=int, default=72)
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--steps", type=int, default=0, help="in place of --seconds")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--mosaic", type=int, default=1, metavar="N", help="join N × N images")
    parser.add_argument("--speed", action="store_true", help="time us and the peer, image by image")
    parser.add_argument("--peer-weights", type=Path, metavar="FILE", help="an Ultralytics model")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="a run")
    args = parser.parse_args()
    if "peer" in args.methods and not args.peer_weights:
        parser.error("the peer's accuracy needs --peer-weights")

    os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # as the command line does
    args.out.mkdir(parents=True, exist_ok=True)
    (file := args.out / "runs.jsonl").touch()
    done = [json.loads(line)["run"] for line in file.read_text().splitlines()]
    length = (0, args.steps) if args.steps else (args.seconds, 0)
    shared = *length, args.mosaic, args.threads
    grid = itertools.product(range(args.seeds), args.datasets, args.labels, args.methods)
    runs = [
        Run(dataset.name, labels, method, seed, max(args.images, labels), *shared)
        for seed, dataset, labels, method in grid
    ]
    runs = [run for run in runs if asdict(run) not in done]
    fresh = multiprocessing.get_context("spawn")  # so that each run's peak memory is its own
    with ProcessPoolExecutor(args.jobs, fresh, max_tasks_per_child=1) as processes:
        for run, figures in zip(
            runs, processes.map(measure, runs, [args] * len(runs)), strict=True
        ):
            with file.open("a") as lines:
                print(json.dumps({"run": asdict(run), "figures": figures}), file=lines)
    report(args.out)
    if args.speed:
        from scripts.benchmarks.speed import compare_speed

        compare_speed(args.datasets[0], args.peer_weights)


if __name__ == "__main__":
    main()
