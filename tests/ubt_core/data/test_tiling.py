import numpy as np
import pytest
from PIL import Image

from ubt_core.data.images import inspect_image
from ubt_core.data.pool import Pool
from ubt_core.data.tiles import Tile, picture_of
from ubt_core.data.tiling import UNTILED, Tiling
from ubt_core.evaluation.edits import match
from ubt_core.modeling.suppression import suppress_duplicates
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Example, Targets


def example(size, side, count=40):
    corners = np.random.default_rng(0).uniform(0.01, 0.99 - side, (count, 2))
    boxes = Boxes.of(np.hstack([corners, corners + side]), np.arange(count))
    return Example(ImageFile(None, "a.jpg", "0" * 64, size, True, 0), Targets(boxes))


@pytest.mark.parametrize(
    ("size", "side", "zoom"),
    [
        ((4000, 3000), 0.2, 0.75),
        ((4000, 3000), 0.1, 1),
        ((640, 480), 0.05, 1),
        ((640, 480), 0.011, 1.5),
        ((4000, 3000), 0.011, 5),
        ((1100, 1100), 0.011, 2),
        ((12000, 12000), 0.001, 8),
    ],
)
def test_the_zoom_follows_the_size_of_the_objects(size, side, zoom):
    assert UNTILED.suited_to([example(size, side)], most_zoom=8).zoom == zoom


def test_a_small_change_keeps_the_tiles():
    assert Tiling(4).suited_to([example((4000, 3000), 0.011)], most_zoom=8) == Tiling(4)


@pytest.mark.parametrize(("size", "zoom"), [((800, 600), 1.5), ((4000, 3000), 1.7)])
def test_a_zoom_that_only_the_first_images_needed_is_given_up(size, zoom):
    assert Tiling(zoom).suited_to([example(size, 0.04)], most_zoom=8) == Tiling(zoom)
    assert Tiling(zoom).suited_to([example(size, 0.05)], most_zoom=8) == UNTILED


def test_tiles_are_given_up_when_they_are_not_needed():
    assert Tiling(2).suited_to([example((4000, 3000), 0.046)], most_zoom=8) == UNTILED


@pytest.mark.parametrize("size", [(4000, 3000), (9000, 500), (640, 480)])
@pytest.mark.parametrize("side", [0.01, 0.03, 0.05, 0.4])
def test_a_perfect_detector_finds_each_box_once_through_tiles(size, side):
    whole, tiling = example(size, side), Tiling(4)
    parts = tiling.training_pool(Pool([], [whole])).labelled
    targets = {part.image: part.targets.boxes for part in parts}
    found = suppress_duplicates(tiling.gather(whole.image, targets.get))
    assert len(found) == 40
    assert match(found, whole.targets.boxes) == pytest.approx(1)


def test_a_tile_shows_what_its_targets_say_on_a_turned_photo(tmp_path):
    picture, exif = Image.new("RGB", (3000, 2000), "white"), Image.Exif()
    picture.paste("black", (1000, 600, 1100, 680))
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif)
    image = inspect_image(tmp_path, "a.jpg")
    tile = Tile.of(image, np.array([0.25, 0.25, 0.5, 0.75]))
    box = Boxes.from_pixel_xywh([[1000, 600, 100, 80]], [0], image.size, None)
    seen = picture_of(tile, 100)
    black = seen.convert("L").point(lambda value: 255 * (value < 128)).getbbox()
    assert black == pytest.approx(box.seen_through(tile.window).xyxy[0] * (seen.size * 2), abs=1.5)
