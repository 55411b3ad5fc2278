"""Simulated labelling jobs: `run` replays one, and `report` merges their files.

A DATASET is a folder with images/, train.json and test.json. The job's images are drawn from
train.json with a fixed shuffle, so that seeds vary only the order and the training.
"""

import argparse
import json
import random
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from scripts.benchmarks.faults import loose_and_incomplete, with_faults
from scripts.benchmarks.job_report import report
from scripts.benchmarks.samples import PROJECTED_ON, sample
from ubt_core.api.inputs import feature_cache
from ubt_core.api.simulating import find_fallback, predicted_values
from ubt_core.engine.events import Idle
from ubt_core.engine.simulation import SimulatedClock, Simulation, simulated_loop
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.modeling.registry import detector_named
from ubt_core.selection.orders import DEFAULT_ORDER, Order
from ubt_core.selection.predictions import Predictions
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import recipe_named
from ubt_core.utils.files import staged
from ubt_core.utils.hub import DETR


class CpuTime:
    """That of one thread, so that other programs have no say. Measuring does not count."""

    def __init__(self):
        self._excluded = 0

    def __call__(self):
        return time.process_time() - self._excluded

    @contextmanager
    def stopped(self):
        started = time.process_time()
        yield
        self._excluded += time.process_time() - started


def rows(boxes):
    columns = boxes.xyxy.round(4).tolist(), boxes.classes.tolist(), boxes.scores.round(3).tolist()
    return dict(zip(("xyxy", "classes", "scores"), columns, strict=True))


def record(example, prediction):
    shown, hidden = map(rows, prediction) if prediction else (None, None)
    boxes = {"true": rows(example.targets.boxes), "shown": shown, "hidden": hidden}
    return {"image": example.image.name} | boxes


def checkpoint(simulation, predictions, test, args):
    """The served model after so many images: its AP, and its boxes on those that are left."""
    visits, model = simulation.job.visits, predictions.model
    left = list(simulation.open.values()) if args.predict_open else []
    held_out = [visit.example for visit in visits if visit.held_out]
    found = [model.detect(example.image) for example in test]
    return {
        "images": len(visits),
        "boxes": sum(len(visit.example.targets.boxes) for visit in visits),
        "threshold": model.threshold,
        "ap": average_precision(found, test, model.classes).ap if test else None,
        "open": [record(example, predictions.split(example.image)) for example in left],
        "held_out": [record(example, predictions.split(example.image)) for example in held_out],
    }


def run(args):
    """The file is written at each checkpoint, so a run that is cut short leaves what it had."""
    torch.set_num_threads(1)
    classes, examples = sample(args.dataset / "train.json", args.images)
    test = sample(args.dataset / "test.json", args.test_images)[1] if args.test_images else []
    first, kind = [example.image for example in examples[:PROJECTED_ON]], detector_named("fast")
    examples, faulty = (
        with_faults(examples, len(classes), args.seed) if args.faults else (examples, ())
    )
    examples = loose_and_incomplete(examples, args.seed) if args.unlearnable else examples
    examples = random.Random(args.seed).sample(examples, len(examples))
    recipe = (
        recipe_named(args.recipe).supervised() if args.supervised else recipe_named(args.recipe)
    )
    measuring = kind.for_images(first, feature_cache())
    variant = [args.order, "supervised" * args.supervised, "pretrained" * bool(args.known_as)]
    variant.append("unlearnable" * args.unlearnable)
    result = {"set": args.dataset.name, "classes": classes, "pool": len(examples)}
    result |= {"variant": ", ".join(filter(None, variant)), "faults": args.faults}
    result |= {"seconds": args.seconds, "seed": args.seed, "checkpoints": []}
    name = "-".join(filter(None, [result["set"], *variant, "faults" * args.faults, str(args.seed)]))

    with TemporaryDirectory() as cache:  # the job pays for its own features
        learner = Learner(kind.for_images(first, Path(cache)), recipe, args.seed)
        clock = SimulatedClock(cpu_time := CpuTime())
        loop = simulated_loop(learner, clock, args.order)
        if args.known_as:
            loop.serving.fallback = find_fallback(DETR, classes, predicted_values(args.known_as))
        simulation, thresholds = Simulation(loop, clock, classes, examples), []
        for job in simulation.run(args.seconds):
            thresholds.append(learner.model and learner.model.threshold)
            is_last = len(job.visits) == min(args.most or len(examples), len(examples))
            if not learner.model or not (is_last or len(job.visits) % args.every == 0):
                continue
            while is_last and args.faults and not isinstance(loop.step(), Idle):
                pass
            with cpu_time.stopped():
                predictions = Predictions(replace(learner.model, detector=measuring))
                result["checkpoints"].append(checkpoint(simulation, predictions, test, args))
                result["visits"] = [
                    record(visit.example, visit.prediction)
                    | {"held_out": visit.held_out, "threshold_at_submit": threshold}
                    | {"faulty": visit.example.image in faulty}
                    | ({"now": rows(predictions.boxes(visit.example.image))} if args.faults else {})
                    for visit, threshold in zip(job.visits, thresholds, strict=True)
                ]
                with staged(args.out / f"{name}.json") as draft:
                    draft.write_text(json.dumps(result))
                print(f"{name}: {len(job.visits)} images, {job.review().edits_saved():.1%} saved")
            if is_last:
                return


def parser():
    top = argparse.ArgumentParser(description=__doc__)
    commands = top.add_subparsers(required=True)
    one = commands.add_parser("run", help="replay one job, and write one JSON file")
    one.set_defaults(command=run)
    one.add_argument("dataset", type=Path, metavar="DATASET")
    one.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    one.add_argument("--order", type=Order, choices=list(Order), default=DEFAULT_ORDER)
    one.add_argument("--seed", type=int, default=0)
    one.add_argument("--images", type=int, default=300, help="the size of the job")
    one.add_argument("--most", type=int, help="stop after so many images")
    one.add_argument("--seconds", type=float, default=2, help="the annotator's, for each image")
    one.add_argument("--recipe", default="default")
    one.add_argument("--supervised", action="store_true")
    one.add_argument("--every", type=int, default=50, help="images between two checkpoints")
    one.add_argument("--test-images", type=int, default=0, help="for the AP at each checkpoint")
    one.add_argument("--predict-open", action="store_true", help="at each checkpoint, for audits")
    one.add_argument("--faults", action="store_true", help="the annotator makes mistakes")
    one.add_argument("--unlearnable", action="store_true", help="loose boxes, and half missing")
    one.add_argument("--known-as", nargs="+", metavar="CLASS=NAME", help=f"pre-fill with {DETR}")
    merge = commands.add_parser("report", help="print the tables, and draw the plots in FOLDER")
    merge.set_defaults(command=lambda args: report(args.folder))
    merge.add_argument("folder", type=Path, metavar="FOLDER")
    return top


if __name__ == "__main__":
    arguments = parser().parse_args()
    arguments.command(arguments)
