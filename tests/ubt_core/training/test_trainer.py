import copy
import math
from dataclasses import replace

import pytest
import torch

from ubt_core.errors import UserError
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Example, Targets
from ubt_core.training.optimizer import DivergedError
from ubt_core.training.recipe import RECIPES, Length, Recipe
from ubt_core.training.trainer import Trainer

SUPERVISED = {"rpn_class", "rpn_box", "roi_class", "roi_box"}


def paper(**changes):
    return RECIPES["paper"].model_copy(update={"burn_in_steps": 0} | changes)


def test_burn_in_then_mutual_learning(detector, pool):
    trainer = Trainer(detector, 3, paper(burn_in_steps=2))
    assert set(trainer.step(pool)) == set(trainer.step(pool)) == SUPERVISED
    burnt_in = copy.deepcopy(trainer.student.state_dict())
    assert set(trainer.step(pool)) == SUPERVISED | {"pseudo_rpn_class", "pseudo_roi_class"}
    for name, student in trainer.student.named_parameters():
        expected = 0.99 * burnt_in[name] + 0.01 * student
        torch.testing.assert_close(trainer.teacher.state_dict()[name], expected)


def test_more_labels_bring_burn_in_back(detector, pool):
    trainer = Trainer(detector, 3, Recipe(burn_in_steps=1, burn_in_images=1, full_pool=1))
    few, more = (replace(pool, labelled=pool.labelled[:count]) for count in (1, 2))
    is_mutual = [set(trainer.step(each)) != SUPERVISED for each in (few, few, more, more)]
    assert is_mutual == [False, True, False, True]


def test_a_small_pool_gets_its_share_of_the_steps(detector, pool):
    trainer = Trainer(detector, 3, Recipe(burn_in_steps=0, full_pool=3 * len(pool.unlabelled)))
    assert [set(trainer.step(pool)) != SUPERVISED for _ in range(4)] == [True, False, False, True]
    counts = [sum(Recipe().is_mutual(step, n) for step in range(500)) for n in (0, 80, 250, 900)]
    assert counts == [0, 160, 500, 500]


def test_no_gradient_reaches_the_teacher(detector, pool):
    trainer = Trainer(detector, 3, paper(threshold=0.0, ema=1.0))
    before = copy.deepcopy(trainer.teacher.state_dict())
    trainer.step(pool)
    assert all(parameter.grad is None for parameter in trainer.teacher.parameters())
    assert all(parameter.grad is not None for parameter in trainer.student.parameters())
    torch.testing.assert_close(trainer.teacher.state_dict(), before, rtol=0, atol=0)


def test_pseudo_labels_give_the_box_regressor_no_gradient(detector, pool):
    trainer = Trainer(detector, 3, paper(threshold=0.0, burn_in_steps=30))
    for _ in range(30):
        trainer.step(pool)
    trainer.student.zero_grad()
    sum(trainer.unsupervised_losses(pool).values()).backward()
    view = detector.plain_view(pool.unlabelled[0])
    assert trainer.pseudo_labeller([view], pool, trainer.recipe)[0].boxes
    assert trainer.student.roi.regressor.weight.grad is None
    assert trainer.student.roi.classifier.weight.grad.any()
    objectness, *edges = trainer.student.rpn.output.weight.grad
    assert objectness.any() and not any(edge.any() for edge in edges)


def test_the_default_recipe_learns_boxes_from_pseudo_labels_too(detector, pool):
    losses = Trainer(detector, 3, Recipe(burn_in_steps=0, blend_probability=1)).step(pool)
    assert losses["pseudo_rpn_box"] > 0 and losses["pseudo_roi_box"] > 0


def test_lambda_weights_the_pseudo_label_losses(detector, pool):
    once, fourfold = (Trainer(detector, 3, paper(unlabelled_weight=w)).step(pool) for w in (1, 4))
    assert fourfold["roi_class"] == pytest.approx(once["roi_class"])
    assert fourfold["pseudo_roi_class"] == pytest.approx(4 * once["pseudo_roi_class"])


def test_no_pseudo_labels_and_no_boxes_give_a_finite_loss(detector, pool):
    negatives = [Example(example.image, Targets(Boxes.empty())) for example in pool.labelled]
    losses = Trainer(detector, 3, paper(threshold=1.0)).step(replace(pool, labelled=negatives))
    assert all(math.isfinite(loss) for loss in losses.values())
    assert losses["pseudo_roi_class"] > 0 and losses["roi_box"] == 0


def test_supervised_training_takes_nothing_from_the_pool(detector, pool):
    assert set(Trainer(detector, 3, Recipe(burn_in_steps=0).supervised()).step(pool)) == SUPERVISED


def test_divergence_is_noticed(detector, pool):
    trainer = Trainer(detector, 3, Recipe())
    trainer.student.roi.classifier.bias.data.fill_(math.nan)
    with pytest.raises(DivergedError):
        trainer.step(pool)


def with_memory_for(images, trainer, monkeypatch):
    """The sizes of the batches that the student then gets through."""
    sizes, losses = [], trainer.student.losses

    def limited(batch):
        if len(batch) > images:
            raise torch.OutOfMemoryError
        sizes.append(len(batch))
        return losses(batch)

    monkeypatch.setattr(trainer.student, "losses", limited)
    return sizes


def test_the_batch_shrinks_until_it_fits(detector, pool, monkeypatch):
    trainer = Trainer(detector, 3, paper(labelled_batch=1, unlabelled_batch=8))
    sizes = with_memory_for(2, trainer, monkeypatch)
    list(trainer.train(pool, Length(steps=2)))
    assert sizes == [1, 1, 1, 2, 1, 2] and trainer.steps == 2
    with_memory_for(0, trainer, monkeypatch)
    with pytest.raises(UserError, match="out of memory"):
        list(trainer.train(pool, Length(steps=1)))


def test_a_recipe_with_another_optimiser_keeps_the_student(detector, pool):
    first, second = (Trainer(detector, 3, Recipe(sgd_rate=rate)) for rate in (None, 0.01))
    first.step(pool)
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(second.student.state_dict(), first.student.state_dict())
    second.step(pool)
    assert second.steps == 2 and second.optimizer.inner.param_groups[0]["momentum"] == 0.9
