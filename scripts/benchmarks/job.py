"""Simulated labelling jobs: `run` replays one, and `report` merges their files.

A DATASET is a folder with images/, train.json and test.json. The job's images are drawn from
train.json with a fixed shuffle, so that seeds vary only the order and the training.
"""

import argparse
import json
import random
import time
from pathlib import Path

import torch

from scripts.benchmarks.faults import with_faults
from scripts.benchmarks.job_report import report
from scripts.benchmarks.ranking import time_ranking
from ubt_core.api.inputs import feature_cache
from ubt_core.api.simulating import find_stand_in
from ubt_core.data.formats.coco import read_coco
from ubt_core.data.images import inspect_images
from ubt_core.detectors.registry import detector_named
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.evaluation.edits import Review
from ubt_core.files import staged
from ubt_core.hub import DETR
from ubt_core.learner import Learner
from ubt_core.orders import DEFAULT_ORDER, Order
from ubt_core.selection import Selector
from ubt_core.simulation import replay
from ubt_core.training.recipe import Length, Recipe

TRUTH_IMAGES = 48
LEAST_TRUTH_IMAGES = 20
"""The stop estimate is set against a sample of the unlabelled images, while so many are left."""


def sample(source, count):
    """The classes, and the first examples of a shuffled COCO file."""
    entries = json.loads(source.read_text())["images"]
    random.Random(0).shuffle(entries)
    names = [entry["file_name"] for entry in entries[:count]]
    classes, examples = read_coco(source, inspect_images(source.parent / "images", names)[0])
    return classes, sorted(examples, key=lambda example: names.index(example.image.name))


def rows(boxes):
    columns = boxes.xyxy.round(4).tolist(), boxes.classes.tolist(), boxes.scores.round(3).tolist()
    return dict(zip(("xyxy", "classes", "scores"), columns, strict=True))


def interval_check(model, outlook, unlabelled):
    suggested = [model.suggestions(model.detect(example.image)) for example in unlabelled]
    review = Review.of(suggested, [example.targets for example in unlabelled])
    return {
        "precision": [review.right_count / max(len(review.scores), 1), *outlook.precision],
        "recall": [review.right_count / max(review.true_count, 1), *outlook.recall],
    }


def measure(learner, classes, examples, test, args):
    """Yield the record so far at each point of the AP curve, and at the end."""
    faulty, stand_in, started = set(), None, time.monotonic()
    if args.faults:
        examples, faulty = with_faults(examples, len(classes), args.seed)
    if args.known_as:
        names = {ours: [theirs] for ours, theirs in (pair.split("=") for pair in args.known_as)}
        stand_in = find_stand_in(DETR, classes, names, examples[0].image)
    most = min(args.most or len(examples), len(examples))
    most_boxes = most * sum(len(e.targets.boxes) for e in examples) / len(examples)
    record = {key: getattr(args, key) for key in ("order", "seed", "faults", "known_as")}
    record |= {"set": args.dataset.name, "classes": classes, "pool": len(examples)}
    record |= {"curve": [], "intervals": []}
    length = Length(args.seconds) if args.seconds else Length(steps=args.steps)
    options = {"order": args.order, "stand_in": stand_in, "seed": args.seed}
    for job in replay(learner, classes, examples, length, **options):
        model, images = learner.model, len(job.visits)
        boxes = sum(len(visit.example.targets.boxes) for visit in job.visits)
        by_images = args.faults or args.known_as or args.order is Order.RANDOM
        ended = not job.waiting or (
            images >= most if by_images or not args.most else boxes >= most_boxes
        )
        if not args.faults and images in job.outlooks and len(job.waiting) >= LEAST_TRUTH_IMAGES:
            unlabelled = random.Random(images).sample(
                job.waiting, min(TRUTH_IMAGES, len(job.waiting))
            )
            check = interval_check(model, job.outlooks[images], unlabelled)
            record["intervals"].append({"images": images} | check)
        if not ended and images % (args.every if boxes < most_boxes / 2 or args.most else 50):
            continue
        if model and test and not args.faults:
            ap = average_precision([model.detect(e.image) for e in test], test, classes).ap
            record["curve"].append({"images": images, "boxes": boxes, "ap": ap})
        record["visits"] = [
            {
                "image": visit.example.image.name,
                "held_out": visit.held_out,
                "faulty": visit.example.image in faulty,
                "drawn": rows(visit.example.targets.boxes),
                "shown": rows(visit.shown),
                "before": None if visit.found is None else rows(visit.found),
            }
            for visit in job.visits
        ]
        if ended and args.faults:
            selector = Selector(learner)
            selector.use(model)
            for entry, visit in zip(record["visits"], job.visits, strict=True):
                entry["now"] = rows(selector.boxes(visit.example.image))
        yield record | {"ended": ended, "length": length, "seconds": time.monotonic() - started}
        if ended:
            return


def write(records, args):
    """Each record replaces the last, so a run that is cut short leaves what it had measured."""
    kind = "faults" if args.faults else "pretrained" if args.known_as else "clean"
    name = f"{args.dataset.name}-{args.order}-{args.seed}-{kind}-{args.most or 'whole'}.json"
    for record in records:
        with staged(args.out / name) as draft:
            draft.write_text(json.dumps(record))
        print(f"{name}: {len(record['visits'])} images, {record['seconds']:.0f} s", flush=True)


def run(args):
    torch.set_num_threads(args.threads)
    classes, examples = sample(args.dataset / "train.json", args.images)
    test = [] if args.faults else sample(args.dataset / "test.json", args.test_images)[1]
    cache = args.cache / args.dataset.name
    detector = detector_named("fast").for_images([example.image for example in examples], cache)
    images = [example.image for example in (*examples, *test)]
    for image in random.sample(images, len(images)):  # so that parallel runs share the work
        detector.prepare(image, labelled=False)
    write(measure(Learner(detector, Recipe(), args.seed), classes, examples, test, args), args)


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
    one.add_argument(
        "--most",
        type=int,
        help="stop after so many images or, in our orders, after the boxes of as many average ones",
    )
    one.add_argument("--steps", type=int, default=10, help="of training, for each reviewed image")
    one.add_argument("--seconds", type=float, help="in place of --steps")
    one.add_argument("--test-images", type=int, default=72)
    one.add_argument("--every", type=int, default=10, help="images between two measures of AP")
    one.add_argument("--faults", action="store_true", help="the annotator makes mistakes")
    one.add_argument("--known-as", nargs="+", metavar="CLASS=NAME", help=f"pre-fill with {DETR}")
    one.add_argument("--cache", type=Path, default=feature_cache())
    one.add_argument("--threads", type=int, default=1)
    merge = commands.add_parser("report", help="print the tables, and draw FOLDER/curves.png")
    merge.set_defaults(command=lambda args: report(args.folder, args.reference))
    merge.add_argument("folder", type=Path, metavar="FOLDER")
    merge.add_argument("--reference", type=int, default=100, help="images in random order")
    rank = commands.add_parser("rank", help="time the ranking of 100,000 scored images")
    rank.set_defaults(command=lambda args: time_ranking())
    return top


if __name__ == "__main__":
    arguments = parser().parse_args()
    arguments.command(arguments)
