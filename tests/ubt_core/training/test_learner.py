import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from ubt_core import api
from ubt_core.data.images import inspect_image
from ubt_core.data.pool import Pool
from ubt_core.errors import UserError
from ubt_core.evaluation.edits import Review, match
from ubt_core.modeling.model import Model
from ubt_core.progress import finish
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Example, Targets
from ubt_core.training import pseudo_labels
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Length, Recipe


@pytest.fixture
def learner(saved, cache):
    return Learner.continuing(saved, Recipe(burn_in_steps=100, full_pool=1), cache)


def edits_saved(model, examples):
    suggestions = [model.suggestions(model.detect(example.image)) for example in examples]
    return Review.of(suggestions, [example.targets for example in examples]).edits_saved()


def test_it_learns(learner, pool):
    assert edits_saved(learner.model, pool.held_out) > 0.7


def test_a_round_goes_on_from_the_saved_student_and_optimiser(learner, pool, tmp_path):
    finish(learner.round(pool, Length(steps=3)))
    learner.save(tmp_path / "second")
    state = torch.load(tmp_path / "second/training.pt")
    assert state["steps"] == 133
    assert max(entry.get("count", 0) for entry in state["optimizer"]["state"].values()) == 133


def test_only_labels_that_are_new_to_the_model_calibrate_its_threshold(learner, pool):
    more = replace(pool, labelled=[*pool.labelled, *pool.held_out[:2]], held_out=pool.held_out[2:])
    for _ in range(2):
        finish(learner.round(more, Length(steps=1), 0))
        assert len(learner.history.calibration.images) == 2


def test_a_less_precise_teacher_gives_fewer_pseudo_labels(saved, cache, pool, monkeypatch):
    counts, label = [], pseudo_labels.pseudo_labels

    def counted(*arguments):
        targets = label(*arguments)
        counts[-1] += len(targets.boxes)
        return targets

    monkeypatch.setattr(pseudo_labels, "pseudo_labels", counted)
    for right in (0, 25, 100):
        counts.append(0)
        learner = Learner.continuing(
            saved, Recipe(burn_in_steps=100, full_pool=1, unlabelled_batch=8), cache
        )
        learner.history.calibration.top_boxes = [(right, 100)]
        finish(learner.round(pool, Length(steps=1), 0))
    assert 0 == counts[0] < counts[1] < counts[2]


def test_a_new_class_keeps_what_was_learned(learner, pool):
    older = [
        Example(e.image, replace(e.targets, unknown_classes=frozenset({3}))) for e in pool.labelled
    ]
    grown = replace(pool, classes=[*pool.classes, "pear"], labelled=older)
    assert finish(learner.round(grown, Length(steps=5))).refusal is None
    assert learner.model.classes[-1] == "pear"
    assert edits_saved(learner.model, pool.held_out) > 0.7


def test_objects_of_a_dropped_class_get_no_other_class(learner, pool, cache, tmp_path):
    exported = learner.model.regrouped(list(pool.classes[:2]), [0, 1, None])
    exported.save(tmp_path / "model")
    heir = Learner.continuing(tmp_path / "model", Recipe(), cache)
    for example in pool.held_out:
        ours, theirs = (model.detect(example.image) for model in (heir.model, exported))
        np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-4)
    kept = [e.targets.boxes[e.targets.boxes.classes < 2] for e in pool.labelled]
    labelled = [Example(e.image, Targets(b)) for e, b in zip(pool.labelled, kept, strict=True)]
    finish(heir.round(Pool(exported.classes, labelled), Length(steps=30), 0))
    assert heir.model.outputs is None


def test_a_clearly_worse_model_is_turned_down(learner, pool):
    served = learner.model
    learner.recipe = Recipe(ema=0.5).supervised()
    blank = [Example(example.image, Targets(Boxes.empty())) for example in pool.labelled]
    verdict = finish(learner.round(replace(pool, labelled=blank), Length(steps=30)))
    assert verdict.refusal == "clearly worse on held-out images"
    assert learner.model is served
    assert finish(learner.round(pool, Length(steps=1))).refusal is None


def test_a_saved_model_gives_the_same_boxes(learner, pool, tmp_path):
    learner.model.save(tmp_path / "copy")
    image = pool.held_out[0].image
    np.testing.assert_allclose(
        Model.load(tmp_path / "copy").detect(image).xyxy,
        learner.model.detect(image).xyxy,
        atol=1e-4,
    )


def test_saving_never_replaces_other_files(learner, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UserError, match=r"thesis\.txt"):
        learner.model.save(tmp_path)


def test_a_model_from_a_newer_release_is_refused(learner, tmp_path):
    learner.model.save(tmp_path)
    card = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(card | {"format": 99}))
    with pytest.raises(UserError, match="this ubt can open"):
        Model.load(tmp_path)


def test_small_objects_in_a_large_image_are_learned_in_tiles(detector, pool, cache, tmp_path):
    side, boxes = 1100, []
    picture = Image.new("RGB", (side, side), "darkgreen")
    for x, y in itertools.product(range(60, side, 170), repeat=2):
        ImageDraw.Draw(picture).ellipse((x, y, x + 28, y + 28), "orange")
        boxes.append([x, y, 28, 28])
    picture.save(tmp_path / "a.png")
    true = Boxes.from_pixel_xywh(boxes, [0] * len(boxes), picture.size, None)
    image, learner = inspect_image(tmp_path, "a.png"), Learner(detector, Recipe())
    dots = Pool(["dot"], [Example(image, Targets(true))])
    assert learner.suit(dots.labelled)
    finish(learner.round(dots, Length(steps=60), 0))
    learner.save(tmp_path / "model")
    model = api.load(tmp_path / "model")
    assert model.tiling.zoom == 2 and learner.is_embedded(image)
    assert (match(true, model.detect(image)[: 2 * len(true)]) > 0).mean() > 0.8
