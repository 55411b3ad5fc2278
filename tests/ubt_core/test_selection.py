import numpy as np

from ubt_core.boxes import Boxes
from ubt_core.data.held_out import held_out_wanted, is_reserved
from ubt_core.data.pool import Pool
from ubt_core.selection import rarity, uncertainty, varied


def found(score, number=0):
    return Boxes.of([[0, 0, 1, 1]] * 3, [number] * 3, [score] * 3)


def test_an_empty_image_ranks_between_doubt_and_certainty():
    assert (
        uncertainty(found(0.55), 0.5)
        > uncertainty(Boxes.empty(), 0.5)
        > uncertainty(found(0.95), 0.5)
    )


def test_rare_classes_count_for_more():
    rates = np.array([9.0, 0.1])
    assert rarity(found(0.8, 1), rates) > 0.5 > rarity(found(0.8, 0), rates) == 0


def test_frames_of_one_scene_are_not_served_in_a_row():
    looks = np.eye(5)[[0, 0, 0, 1, 2, 3, 4]]
    usefulness = np.array([0.9, 0.8, 0.8, 0.5, 0.4, 0.3, 0.7])
    assert varied(usefulness, looks, taken=np.eye(5)[[4]], count=4) == [0, 3, 4, 5]


def test_held_out_images_begin_at_twenty():
    assert [held_out_wanted(count) for count in (0, 19, 20, 44, 1000)] == [0, 0, 1, 5, 31]


def test_no_picture_is_on_both_sides(pool):
    everything = [*pool.labelled, *pool.held_out]
    images = [*pool.unlabelled, *(example.image for example in pool.labelled)]
    apart = Pool.apart(pool.classes, everything, images, pool.held_out)
    assert apart.labelled == pool.labelled
    assert apart.unlabelled == [image for image in pool.unlabelled if not is_reserved(image)]
