"""An annotator's mistakes, planted on purpose."""

from dataclasses import replace

import numpy as np

from ubt_core.structures.boxes import Boxes

FAULTY_BOXES = 0.1
FAULTY_IMAGES = 0.25
SHIFT = (0.35, 0.6)
"""As a share of the box's side, which leaves an IoU of 0.48 to 0.25."""


def with_faults(examples, class_count, seed):
    """Spoil a tenth of all boxes, in a quarter of the images at most. Also returns those images."""
    rng = np.random.default_rng(seed)
    counts = [len(example.targets.boxes) for example in examples]
    chosen = rng.choice(len(examples), int(FAULTY_IMAGES * len(examples)), replace=False)
    open_to_fault = [(image, box) for image in chosen for box in range(counts[image])]
    spoiled = rng.permutation(open_to_fault)[: round(FAULTY_BOXES * sum(counts))]
    planted = list(examples)
    for image in sorted(set(spoiled[:, 0])):
        targets = examples[image].targets
        boxes = _spoiled(targets.boxes, spoiled[spoiled[:, 0] == image, 1], class_count, rng)
        planted[image] = replace(examples[image], targets=replace(targets, boxes=boxes))
    return planted, {examples[image].image for image in spoiled[:, 0]}


def loose_and_incomplete(examples, seed, kept_share=0.5, spread=0.25):
    """A job that cannot be learned: boxes are dropped at random, and the others' edges moved."""
    rng, spoiled = np.random.default_rng(seed), []
    for example in examples:
        boxes = example.targets.boxes
        sides = np.tile(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2], 2)
        boxes = replace(boxes, xyxy=rng.normal(boxes.xyxy, spread * sides))
        boxes = boxes[rng.random(len(boxes)) < kept_share].clipped()
        spoiled.append(replace(example, targets=replace(example.targets, boxes=boxes)))
    return spoiled


def _spoiled(boxes, indices, class_count, rng):
    xyxy, classes, kept = boxes.xyxy.copy(), boxes.classes.copy(), np.ones(len(boxes), bool)
    for index in indices:
        kind = rng.choice(["drop", "shift", "swap"][: 3 if class_count > 1 else 2])
        if kind == "drop":
            kept[index] = False
        elif kind == "swap":
            classes[index] = (classes[index] + rng.integers(1, class_count)) % class_count
        else:
            edges = xyxy[index, rng.integers(2) :: 2]
            inward = 1 if edges.mean() < 0.5 else -1
            edges += inward * rng.uniform(*SHIFT) * np.ptp(edges)
    return Boxes.of(xyxy, classes)[kept].clipped()
