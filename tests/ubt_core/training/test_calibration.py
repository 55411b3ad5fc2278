import numpy as np
import pytest

from ubt_core.evaluation.edits import Review
from ubt_core.training.calibration import Calibration


def image(right=(), wrong=()):
    return Review(np.array([*right, *wrong]), np.repeat([1.0, 0], [len(right), len(wrong)]), 9)


def threshold(*images):
    calibration = Calibration()
    for each in images:
        calibration.add(each)
    return calibration.threshold()


def test_without_evidence_the_prior_holds():
    assert threshold() == threshold(image()) == Calibration().prior


def test_one_image_moves_it_little_and_many_with_few_boxes_override_the_prior():
    assert threshold(image([0.45] * 8, [0.3] * 2)) > 0.55
    assert threshold(*[image([0.5], [0.3])] * 40) < 0.45


def test_it_comes_to_lie_between_the_right_boxes_and_the_wrong():
    assert 0.3 < threshold(*[image([0.45] * 5, [0.3] * 5)] * 10) < 0.45
    assert 0.75 < threshold(*[image([0.9] * 5, [0.75] * 5)] * 10) < 0.9


def test_a_model_that_is_mostly_wrong_shows_nothing():
    assert threshold(*[image([0.8, 0.7], [0.8, 0.8, 0.7, 0.7, 0.7, 0.6])] * 10) > 0.8


def test_a_model_that_has_never_been_right_does_not_show_its_occasional_high_score():
    assert threshold(*[image(wrong=[0.6, 0.5, 0.5, 0.4, 0.4, 0.3, 0.3])] * 20) > 0.8


@pytest.mark.parametrize(
    ("images", "is_shown"),
    [
        ([], True),
        ([image([0.5] * 4, [0.4] * 9)] * 10, True),
        ([image([0.4], [0.5] * 9)] * 10 + [image([0.9], [0.5] * 9)], False),
        ([image([0.9], [0.5] * 9)] * 10, True),
    ],
    ids=["no evidence", "often right", "right once by chance", "one easy object"],
)
def test_a_mostly_wrong_teacher_is_shown_only_once_it_saves_edits(images, is_shown):
    calibration = Calibration()
    for each in images:
        calibration.add(each)
    assert calibration.is_worth_showing(0.7) == is_shown


def test_recent_images_outweigh_old_ones():
    wrong, right = [image(wrong=[0.5] * 5)] * 10, [image(right=[0.5] * 5)] * 10
    assert threshold(*wrong, *right) < 0.5 < threshold(*right, *wrong)


def test_r_precision_counts_as_many_boxes_as_there_are_objects():
    calibration = Calibration()
    assert calibration.r_precision() == 0.5
    calibration.add(image(right=[0.9] * 6 + [0.3] * 2, wrong=[0.8] * 5))  # of 9 objects
    assert calibration.r_precision() == (6 + 1) / (9 + 2)
