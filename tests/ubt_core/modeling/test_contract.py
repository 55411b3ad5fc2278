"""What the trainer and the service count on, from every detector."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from ubt_core.data.images import inspect_image, read_image
from ubt_core.evaluation.average_precision import average_precision
from ubt_core.evaluation.edits import match
from ubt_core.modeling.model import Model
from ubt_core.modeling.prompting import candidates_at, extents
from ubt_core.modeling.suppression import detect
from ubt_core.progress import finish
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Targets
from ubt_core.training.learner import Learner
from ubt_core.training.optimizer import DivergedError
from ubt_core.training.recipe import Length, Recipe
from ubt_core.training.trainer import Trainer

NOTHING = Targets(Boxes.empty())
RECIPE = Recipe(burn_in_steps=100, full_pool=1)


@pytest.fixture(scope="module", params=["fast", "detectron2"])
def trained(request, pool, tmp_path_factory):
    """A model's folder, after burn-in and some mutual learning."""
    if request.param == "fast":
        return request.getfixturevalue("saved")
    learner = Learner(request.getfixturevalue("small_rcnn"), RECIPE)
    assert not finish(learner.round(pool, Length(steps=130))).is_burning_in
    folder = tmp_path_factory.mktemp("models") / "rcnn"
    learner.save(folder)
    return folder


@pytest.fixture
def model(trained, cache):
    return Model.load(trained, cache)


def compared(model, example, targets):
    return model.network.losses([(model.detector.plain_view(example.image), targets)])


def test_it_learns(model, pool):
    found = [model.detect(example.image) for example in pool.held_out]
    assert average_precision(found, pool.held_out, pool.classes).ap50 > 70


def test_the_roi_classifier_has_background_first(model, pool):
    example = pool.labelled[0]
    output = compared(model, example, example.targets)
    answers = output.roi_answers
    assert answers.shape == output.roi_logits.shape and (answers.sum(1) == 1).all()
    assert {0} < set(answers.nonzero()[:, 1].tolist()) <= {0, *(1 + example.targets.boxes.classes)}
    right = answers.gather(1, output.roi_logits.argmax(1, keepdim=True))
    assert right.float().mean() > 0.7


def test_an_image_without_boxes_is_all_background(model, pool):
    output = compared(model, pool.labelled[0], NOTHING)
    assert output.rpn_class > 0 and output.rpn_box == output.roi_box == 0
    assert output.roi_answers[:, 0].all() and not output.roi_answers[:, 1:].any()


def test_ignored_ground_teaches_nothing(model, pool):
    everywhere = replace(NOTHING, ignored=Boxes.of([-1, -1, 2, 2], [0]))
    output = compared(model, pool.labelled[0], everywhere)
    assert output.rpn_class == 0 and len(output.roi_logits) == 0


def test_an_image_is_no_negative_for_a_class_that_nobody_sought(model, pool):
    output = compared(model, pool.labelled[0], replace(NOTHING, unknown_classes={1}))
    assert output.rpn_class == 0
    assert output.roi_answers.unique(dim=0).tolist() == [[True, False, True, False]]


def test_targets_follow_a_labelled_view(model, pool):
    rng = np.random.default_rng(0)
    views = [model.detector.labelled_view(e, rng) for e in pool.labelled for _ in "ab"]
    overlaps = [t.boxes.iou(detect(model.network, v)).max(1, initial=0) for v, t in views]
    assert np.mean(np.concatenate(overlaps) > 0.5) > 0.8


def test_a_box_on_the_weak_view_fits_the_strong_one(model, pool):
    rng, overlaps = np.random.default_rng(0), []
    for image in pool.unlabelled:
        views = model.detector.weak_and_strong_views(image, rng)
        weak, strong = (detect(model.network, view) for view in views)
        overlaps += weak[:3].iou(strong).max(1, initial=0).tolist()
    assert np.median(overlaps) > 0.6


def test_a_click_on_an_object_gives_its_box(model, pool):
    image, true = pool.labelled[0].image, pool.labelled[0].targets.boxes
    points = [tuple(corners.mean(0)) for corners in true.xyxy.reshape(-1, 2, 2)]
    found = [extents(candidates_at(model, image, p), p, Boxes.empty())[:1] for p in points]
    assert (match(true, Boxes.join(found)) > 0).mean() >= 0.5


def test_kept_classes_keep_their_boxes_in_the_new_order(model, pool):
    image = pool.held_out[0].image
    before = model.detect(image)[:5]
    model.network.keep_classes([2, 0, 1])
    after = model.detect(image)[:5]
    np.testing.assert_allclose(after.xyxy, before.xyxy, atol=1e-5)
    assert np.array([2, 0, 1])[after.classes].tolist() == before.classes.tolist()


def test_a_new_class_changes_no_box(model, pool):
    image = pool.held_out[0].image
    before = model.detect(image)[:5]
    model.network.grow(5)
    after = model.detect(image)[:5]
    np.testing.assert_allclose(after.xyxy, before.xyxy, atol=1e-5)
    assert after.classes.tolist() == before.classes.tolist()


def test_training_goes_on_from_a_folder_with_a_new_class(trained, cache, pool, tmp_path):
    learner = Learner.continuing(trained, RECIPE.with_defaults({"blend_probability": 1}), cache)
    grown = replace(pool, classes=[*pool.classes, "pear"])
    assert finish(learner.round(grown, Length(steps=2))).refusal is None
    learner.save(tmp_path / "next")
    assert torch.load(tmp_path / "next/training.pt")["steps"] == 132
    image = pool.held_out[0].image
    reloaded = Model.load(tmp_path / "next", cache).detect(image)
    np.testing.assert_allclose(reloaded.xyxy, learner.model.detect(image).xyxy, atol=1e-4)


@pytest.mark.parametrize("size", [(3, 2), (900, 12)])
def test_any_shape_of_image_gives_boxes_inside_it(model, pool, tmp_path, size):
    read_image(pool.unlabelled[0].path).resize(size).save(tmp_path / "a.png")
    image = inspect_image(tmp_path, "a.png")
    xyxy = model.detect(image).xyxy
    assert ((xyxy >= 0) & (xyxy <= 1)).all()
    assert np.linalg.norm(model.detector.embedding(image)) == pytest.approx(1, abs=1e-5)


def test_divergence_is_noticed(model, pool):
    trainer = Trainer(model.detector, 3, Recipe())
    next(p for p in trainer.student.parameters() if p.requires_grad).data.fill_(math.nan)
    with pytest.raises(DivergedError):
        trainer.step(pool)
