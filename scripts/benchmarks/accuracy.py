"""Accuracy with few labels, through the same calls as `ubt fit` and `ubt predict`.

Each DATASET is a folder with images/, train.json and test.json. The images are drawn with a fixed
shuffle, so seeds vary only the training. Features are cached between runs.
"""

import argparse
import json
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path

from ubt_core import api
from ubt_core.api.inputs import readable_images
from ubt_core.data.formats.coco import read_coco
from ubt_core.detectors.suppression import one_class_each
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.evaluation.edits import Review

METHODS = {"default": {}, "supervised": {"supervised": True}, "paper": {"recipe": "paper"}}
COLUMNS = ["AP", "AP50", "Saved %", "Strict %", "Best saved %", "Fit s", "Peak MB"]


def subset(source, folder, image_count, labelled_count):
    """Link the first images of a shuffled COCO file into `folder`, with labels for some."""
    coco = json.loads(source.read_text())
    random.Random(0).shuffle(coco["images"])
    for image in coco["images"][:image_count]:
        link = folder / "images" / image["file_name"]
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((source.parent / "images" / image["file_name"]).resolve())
    coco["images"] = coco["images"][:labelled_count]
    ids = {image["id"] for image in coco["images"]}
    coco["annotations"] = [box for box in coco["annotations"] if box["image_id"] in ids]
    (folder / "labels.json").write_text(json.dumps(coco))
    return folder / "images", folder / "labels.json"


def measure(train, test, **options):
    started = time.perf_counter()
    model = api.fit(*train, **options)
    seconds = time.perf_counter() - started
    classes, examples = read_coco(test[1], readable_images(test[0]))
    detected = [model.detect(example.image) for example in examples]
    review = Review.of([one_class_each(b) for b in detected], [e.targets for e in examples])
    scores = average_precision(detected, examples, classes)
    return [
        scores.ap,
        scores.ap50,
        100 * review.edits_saved(model.threshold),
        100 * review.edits_saved(model.threshold, strict=True),
        100 * max(review.edits_saved(step / 100) for step in range(100)),
        seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    ]


def cell(values):
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path, metavar="DATASET")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["default"])
    parser.add_argument("--labels", nargs="+", type=int, default=[20])
    parser.add_argument("--images", type=int, default=140, help="labelled and unlabelled")
    parser.add_argument("--test-images", type=int, default=72)
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()

    print(
        "| Set | Labels | Method |", " | ".join(COLUMNS), "|\n" + "|---" * (3 + len(COLUMNS)) + "|"
    )
    for dataset in args.datasets:
        for labels in args.labels:
            with tempfile.TemporaryDirectory() as scratch:
                images = max(args.images, labels)
                train = subset(dataset / "train.json", Path(scratch, "train"), images, labels)
                test = subset(dataset / "test.json", Path(scratch, "test"), *[args.test_images] * 2)
                for method in args.methods:
                    options = METHODS[method] | {"seconds": args.seconds}
                    runs = [measure(train, test, **options, seed=s) for s in range(args.seeds)]
                    cells = " | ".join(map(cell, zip(*runs, strict=True)))
                    print(f"| {dataset.name} | {labels} | {method} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
