"""How often a click on a true box gives that box. Run it from the checkout, with `python -m`.

Each DATASET is a folder with images/, train.json and test.json. The models are those that the
accuracy benchmark left in its folder. The output folder gets a picture of some clicks on each set.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from scripts.benchmarks.accuracy import model_folder
from scripts.benchmarks.samples import PROJECTED_ON, sample
from ubt_core.api.inputs import feature_cache
from ubt_core.data.images import read_image
from ubt_core.evaluation.comparison import MATCH_IOU
from ubt_core.evaluation.edits import TIGHT_IOU, match
from ubt_core.modeling.model import Model
from ubt_core.modeling.prompting import candidates_at, class_agnostic_model, extents
from ubt_core.structures.boxes import Boxes

COLUMNS = "Set", "Clicks", "Right box", "Missed", "Right box", "With class", "In 3", "Tight", "ms"
PICTURED = 4


def clicks_on(model, example, shown, span, rng):
    """For each true box: the click, its answers, and whether the pre-fill had missed the box.

    The pre-fill is on the screen, less any box that is on the clicked object.
    """
    true = example.targets.boxes
    for index, is_missed in enumerate(match(true, shown) == 0):
        box = true[index : index + 1]
        start, end = box.xyxy.reshape(2, 2)
        point = tuple(start + (end - start) * (0.5 + span * rng.uniform(-0.5, 0.5, 2)))
        on_screen = shown[shown.iou(box)[:, 0] < MATCH_IOU]
        answers = extents(candidates_at(model, example.image, point), point, on_screen)
        yield box, point, answers, is_missed


def measure(dataset, args):
    if args.tune:
        examples = sample(dataset / "train.json", PROJECTED_ON)[1][-args.images :]
    else:
        examples = sample(dataset / "test.json", args.images)[1]
    if args.labels:
        model = Model.load(model_folder(args.models, dataset.name, args.labels), feature_cache())
    else:
        model = class_agnostic_model(examples[0].image, feature_cache())
    rng, rows, pictures, seconds = np.random.default_rng(0), [], [], 0
    for example in examples:
        shown = model.suggestions(model.detect(example.image))
        started = time.process_time()
        clicks = list(clicks_on(model, example, shown, args.span, rng))
        seconds += time.process_time() - started
        for box, _, answers, is_missed in clicks:
            overlaps = [*box.iou(answers)[0], 0]
            is_right = overlaps[0] >= MATCH_IOU
            is_named = is_right and answers.classes[0] == box.classes[0]
            in_three, is_tight = max(overlaps[:3]) >= MATCH_IOU, overlaps[0] >= TIGHT_IOU
            rows.append((is_right, is_missed, is_named, in_three, is_tight))
        if len(pictures) < PICTURED:
            pictures.append(picture(example.image, clicks))
    sheet = Image.fromarray(np.hstack(pictures))
    sheet.save(args.out / f"{dataset.name}-{args.labels}.jpg")
    right, missed, named, in_three, tight = np.array(rows).T
    shares = [f"{100 * x.mean():.1f}" for x in (right, right[missed], named, in_three, tight)]
    if not args.labels:
        shares[2] = ""
    milliseconds = round(1000 * seconds / len(rows))
    return dataset.name, len(rows), shares[0], missed.sum(), *shares[1:], milliseconds


def picture(image, clicks, size=(500, 500)):
    """True boxes in white, and each click with its first box in red."""
    drawn = read_image(image.path).resize(size)
    pen = ImageDraw.Draw(drawn)
    for box, point, answers, _ in clicks:
        pen.circle(np.multiply(point, size).tolist(), 2, "red")
        both = Boxes.join([box, answers[:1]])
        for xyxy, colour in zip(both.xyxy, ("white", "red"), strict=False):
            pen.rectangle((xyxy * (size * 2)).tolist(), outline=colour)
    return drawn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path, metavar="DATASET")
    parser.add_argument("--out", type=Path, default=Path("test-results/clicks"), metavar="FOLDER")
    parser.add_argument("--labels", type=int, default=20, help="0 for the shipped heads")
    parser.add_argument("--models", type=Path, default=Path("test-results/accuracy"))
    parser.add_argument("--images", type=int, default=72, help="to click on")
    parser.add_argument("--span", type=float, default=0.5, help="of a box, that clicks fall in")
    parser.add_argument("--tune", action="store_true", help="click on other images of train.json")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    print("|", " | ".join(COLUMNS), "|")
    for dataset in args.datasets:
        print("|", " | ".join(map(str, measure(dataset, args))), "|", flush=True)


if __name__ == "__main__":
    main()
