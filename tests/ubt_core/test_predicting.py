import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ubt_core import api
from ubt_core.api import evaluate, write_page
from ubt_core.data.drawing import video_writer, with_boxes
from ubt_core.data.video import read_frames
from ubt_core.errors import UserError
from ubt_core.structures.boxes import Boxes


@pytest.fixture(scope="module")
def model(saved, cache, pool):
    """It has learned from two of the images in `folder`."""
    return replace(api.Model.load(saved, cache), trained_on={e.image.key for e in pool.labelled})


@pytest.fixture(scope="module")
def folder(pool, tmp_path_factory):
    """Images whose features are cached."""
    folder = tmp_path_factory.mktemp("images")
    for image in [*(example.image for example in pool.labelled[:2]), *pool.unlabelled[:4]]:
        (folder / image.name).symlink_to(image.path)
    return folder


@pytest.fixture
def labels(fruit, folder, tmp_path):
    """Writes the true boxes, with the classes that are given, in reverse order."""

    def write(**renamed):
        coco = json.loads((fruit / "truth.json").read_text())
        images = [image for image in coco["images"] if (folder / image["file_name"]).exists()]
        named = [c | {"name": renamed.get(c["name"], c["name"])} for c in coco["categories"]]
        categories = [category for category in named[::-1] if category["name"]]
        image_ids, class_ids = ({each["id"] for each in part} for part in (images, categories))
        boxes = [a for a in coco["annotations"] if a["image_id"] in image_ids]
        boxes = [a for a in boxes if a["category_id"] in class_ids]
        coco |= {"images": images, "categories": categories, "annotations": boxes}
        (tmp_path / "labels.json").write_text(json.dumps(coco))
        return tmp_path / "labels.json"

    return write


def test_scores_agree_with_pycocotools_on_what_predict_writes(model, folder, labels):
    truth = COCO(labels())
    ids = {image["file_name"]: id_ for id_, image in truth.imgs.items()}

    def by_pycocotools(keep_all):
        found = api.predict(model, folder, keep_all=keep_all)
        same = {image["id"]: ids[image["file_name"]] for image in found["images"]}
        boxes = truth.loadRes([a | {"image_id": same[a["image_id"]]} for a in found["annotations"]])
        evaluation = COCOeval(truth, boxes, "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return evaluation

    ours = evaluate(model, folder, labels()).as_dict()
    assert ours["ap"] > 10
    assert [ours["ap"], ours["ap50"]] == pytest.approx(100 * by_pycocotools(True).stats[:2], 1e-3)
    shown = [e for e in by_pycocotools(False).evalImgs if e and e["aRng"] == [0, 1e10]]
    matched = np.concatenate([each["dtMatches"][0] for each in shown]) > 0
    assert ours["precision"] == matched.mean()
    assert ours["recall"] == matched.sum() / len(truth.anns)
    assert np.trace(ours["confusion"]["counts"]) == matched.sum()


def test_a_model_that_has_seen_the_images_is_warned_of(model, folder, labels, caplog):
    assert len(evaluate(model, folder, labels()).trained_on) == 2
    assert "trained on 2 of these 6 images" in caplog.text
    assert not evaluate(replace(model, trained_on={"another"}), folder, labels()).warnings
    assert "no record" in evaluate(replace(model, trained_on=set()), folder, labels()).warnings[0]


def test_classes_are_matched_by_name(model, folder, labels):
    with pytest.raises(UserError, match="labels have “Plum”, and the model has “plum”"):
        evaluate(model, folder, labels(plum="Plum"))
    with pytest.raises(UserError, match="no boxes in the split val"):
        evaluate(model, folder, labels(), split="val")
    whole, fewer = (evaluate(model, folder, labels(plum=name)) for name in ("plum", None))
    assert fewer.by_class == {name: whole.by_class[name] for name in ("apple", "lemon")}
    assert "no class “plum”" in fewer.warnings[0]


def test_the_page_holds_its_pictures_and_keeps_names_as_text(model, folder, labels, tmp_path):
    blind = replace(model, classes=["apple", "lemon", "<b>plum"], threshold=1)
    write_page(evaluate(blind, folder, labels(plum="<b>plum")), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;plum" in page and "<b>" not in page
    assert page.count("href=") == page.count('href="data:image/jpeg') == 6


def test_one_image_gets_the_boxes_that_it_gets_in_its_folder(model, folder, tmp_path):
    first = min(folder.iterdir())
    alone = api.predict(model, first, draw=tmp_path / "one.png")
    for _ in range(2):
        every = api.predict(model, folder, draw=tmp_path / "drawn")
    assert alone["annotations"] == [a for a in every["annotations"] if a["image_id"] == 1] != []
    assert len(list((tmp_path / "drawn").glob("*.jpg"))) == 6
    x, y, _, height = map(round, alone["annotations"][0]["bbox"])
    edge = x, y + height // 2  # the outline is two pixels wide, from the truncated x
    assert Image.open(tmp_path / "one.png").getpixel(edge) != Image.open(first).getpixel(edge)


def test_drawing_overwrites_no_input(model, folder, tmp_path):
    first = min(folder.iterdir())
    for source, draw, reason in [
        (folder, folder, "holds other files"),
        (first, folder, "holds other files"),
        (first, first, "would overwrite"),
        (first, tmp_path / "a.mp4", "End its name in"),
    ]:
        with pytest.raises(UserError, match=reason):
            api.predict(model, source, draw=draw)


def test_a_box_is_drawn_where_it_lies():
    drawn = with_boxes(Image.new("RGB", (200, 100)), Boxes.of([0.1, 0.5, 0.9, 0.8], [0]), ["é"])
    assert drawn.crop((0, 50, 200, 100)).getbbox() == (20, 0, 181, 31)


def test_a_video(model, folder, tmp_path):
    picture = Image.open(min(folder.iterdir()))
    with video_writer(tmp_path / "clip.avi", picture.size, 4) as write:
        for _ in range(4):
            write(picture)
    found = api.predict(model, tmp_path / "clip.avi", draw=tmp_path / "drawn", frame_rate=2)
    names = [f"clip.avi/clip_{ms:09}ms.jpg" for ms in (0, 500)]
    assert [image["file_name"] for image in found["images"]] == names
    assert {box["image_id"] for box in found["annotations"]} == {1, 2}
    frames = list(read_frames(tmp_path / "drawn/clip.mp4"))
    assert [(frame.picture.size, frame.fps) for frame in frames] == [(picture.size, 2)] * 2
    assert 0.3 < cv2.absdiff(np.asarray(frames[0].picture), np.asarray(picture)).mean() < 20


@pytest.mark.parametrize(
    ("name", "reason"), [("a.mp4", "readable video"), ("a.png", "readable image")]
)
def test_an_unreadable_file_is_named(model, tmp_path, name, reason, capfd):
    (tmp_path / name).write_text("text")
    with pytest.raises(UserError, match=f"{name}: not a {reason}"):
        api.predict(model, tmp_path / name, draw=tmp_path / "drawn")
    assert not capfd.readouterr().err
