import json
import shutil
import sqlite3
import subprocess
import zipfile
from pathlib import Path

import cv2
import pytest
import yaml
from PIL import ExifTags, Image
from torchvision.datasets import CocoDetection

from backend.export import export
from backend.export.contents import Options
from backend.store.finishing import Run
from backend.store.schema import Schema
from backend.studio.folder import add_tasks, adopt_folder, check_folder, source_of
from backend.studio.imports import new_labels
from backend.studio.interface import with_labels
from backend.studio.regions import prediction
from backend.studio.sync import sync
from ubt_core.api.inputs import readable_images
from ubt_core.data.formats import read_annotations
from ubt_core.errors import UserError
from ubt_core.evaluation.audit import Verdict
from ubt_core.evaluation.audit_plan import Prediction
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Targets

CAT, ZEBRA = ("cat", 10, 20, 50, 25), ("zebra", 0, 0, 10, 10)
NAMES = ["a/0.jpg", "b/0.jpg", "empty.jpg", "skipped.jpg", "untouched.jpg", "é <고양이>+1.jpg"]
SHARED_DATA = Path(__file__).parents[4] / "shared/data"


@pytest.fixture
def folder(tmp_path, fruit):
    for number, name in enumerate(NAMES, start=1):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(fruit / f"images/fruit-{number:04d}.jpg", tmp_path / "photos" / name)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (80, 40)).save(tmp_path / "photos" / NAMES[-1], exif=exif)
    return tmp_path / "photos"


@pytest.fixture
def take_in(workspace, store, studio):
    def take_in(folder):
        adopt_folder(store, folder)
        list(check_folder(workspace, store, folder))
        list(add_tasks(workspace, store, studio))

    return take_in


@pytest.fixture
def exported(workspace, studio, folder, take_in, tmp_path):
    """Exports a small job, as it stands when called. Task n is `NAMES[n - 1]`."""
    take_in(folder)
    for task_id, boxes in ((1, [CAT]), (2, [ZEBRA]), (3, []), (6, [CAT])):
        studio.annotate(task_id, boxes)
    studio.annotate(4, [CAT], was_cancelled=True)

    def exported(**options):
        sync(workspace, studio)
        export(workspace, tmp_path / "out", Options(**options))
        return json.loads((tmp_path / "out/annotations/instances.json").read_text())

    return exported


def categories(coco):
    return {category["id"]: category["name"] for category in coco["categories"]}


def test_reviewed_images_come_out_as_displayed(exported, tmp_path):
    coco, out = exported(), tmp_path / "out"
    assert [image["file_name"] for image in coco["images"]] == [*NAMES[:3], NAMES[5]]
    boxes = [(box["task_id"], box["category_id"], box["bbox"]) for box in coco["annotations"]]
    assert boxes == [(1, 2, [64, 96, 320, 120]), (2, 1, [0, 0, 64, 48]), (6, 2, [4, 16, 20, 20])]
    dataset = CocoDetection(out / "images", out / "annotations/instances.json")
    for (picture, _), image in zip(dataset, coco["images"], strict=True):
        by_opencv = cv2.imread(str(out / "images" / image["file_name"])).shape[1::-1]
        assert picture.size == by_opencv == (image["width"], image["height"])
    assert (out / "labels/a/0.txt").read_text() == "1 0.350000 0.325000 0.500000 0.250000\n"
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=out, check=True)


def test_each_box_says_where_it_came_from(exported, store, studio):
    exported()
    boxes = Boxes.of([[0.1, 0.1, 0.3, 0.3], [0.5, 0.5, 0.7, 0.7]], [1, 1], [0.9, 0.8])
    result = prediction(store.prefills.add(5, 1, 0.5, boxes, 2), store.get(Schema))["result"]
    result[1]["value"]["rectanglelabels"] = ["zebra"]
    studio.annotate(5, [CAT])["result"] += result
    found = [box["origin"] for box in exported()["annotations"] if box["task_id"] == 5]
    assert found == ["drawn", "accepted", "corrected"]


def test_it_follows_edits_and_deletions(exported, studio, tmp_path):
    exported()
    studio.clear(1)
    del studio.tasks[2]
    studio.annotate(3, [ZEBRA])
    assert [box["task_id"] for box in exported()["annotations"]] == [3, 6]
    assert not (tmp_path / "out/images/a").exists()


def listed(out, side):
    return [
        line.removeprefix("./images/") for line in (out / f"{side}.txt").read_text().splitlines()
    ]


def test_ids_never_move_and_older_images_are_no_negatives(exported, studio, tmp_path):
    exported()
    studio.config = with_labels(studio.config, "label", ["ant"])
    exported()
    studio.annotate(5, [], lead_time=1e-4)
    coco, out = exported(), tmp_path / "out"
    assert categories(coco) == {1: "zebra", 2: "cat", 3: "ant"}
    assert [i.get("not_exhaustive_category_ids") for i in coco["images"]] == [[3]] * 3 + [None, [3]]
    assert listed(out, "train") + listed(out, "val") == [NAMES[4]]
    assert [path.name for path in out.glob("labels/**/*.txt")] == ["untouched.txt"]
    assert "On 4 of the images, nobody looked" in (out / "README.md").read_text()
    exported(partial_yolo=True)
    assert len(listed(out, "train") + listed(out, "val")) == 5


@pytest.fixture
def job(workspace, store, studio, take_in, fruit):
    """Twenty of the thirty generated images are labelled, and five of them hold a zebra."""
    take_in(fruit / "images")
    for task_id in range(1, 21):
        studio.annotate(task_id, [CAT, ZEBRA] if task_id <= 5 else [CAT])
    sync(workspace, studio)

    def job(**options):
        contents = export(workspace, workspace.root.with_name("out"), Options(**options))
        return {side: {x.task for x in contents.on(side)} for side in contents.sides}

    return job


def sizes(sides):
    return [len(tasks) for tasks in sides.values()]


def test_shares_are_remembered_and_apply_to_all_only_when_asked(job, tmp_path):
    first = job()
    assert sizes(first) == [16, 4] and job(test=0.1) == first
    assert "The test set is empty" in (tmp_path / "out/README.md").read_text()
    again = job(resplit=True)
    assert sizes(again) == [14, 4, 2] and job() == again
    assert all(min(tasks) <= 5 for tasks in again.values())
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["test"] == "test.txt"
    test = json.loads((tmp_path / "out/annotations/test.json").read_text())
    assert {image["id"] for image in test["images"]} == again["test"]
    assert listed(tmp_path / "out", "test") == [image["file_name"] for image in test["images"]]
    with pytest.raises(UserError, match="nothing to train on"):
        job(val=0.9)


def test_an_imported_split_is_kept_but_a_lone_training_file_is_none(job, store, tmp_path):
    def bring(side, tasks):
        store.splits.keep_imported({store.tasks.get(id_).image.digest: side for id_ in tasks})

    bring("train", range(1, 21))
    assert sizes(job()) == [16, 4]
    bring("val", [19])
    bring("test", [20])
    assert job() == job(resplit=True) == {"train": set(range(1, 19)), "val": {19}, "test": {20}}
    assert "validation set has no box of zebra" in (tmp_path / "out/README.md").read_text()


def test_model_labels_are_marked_and_only_trained_on(job, workspace, store, studio, tmp_path):
    verdict = Verdict(True, 17, 0.98, 0.97, 0.9599, 0.93, 0.9, "")
    run = Run(number=1, precision=0.95, recall=0.9, stage="accepted", began_at=0, version=3)
    run.classes = [0, 1]
    run.verdict, boxes = verdict, Boxes.of([[0.1, 0.1, 0.3, 0.3]], [1], [0.9])
    store.finishing.put(run)
    for task_id in range(21, 31):
        store.predictions.put(task_id, Prediction(boxes, Boxes.empty()))
    store.finishing.withhold(run, dict.fromkeys(range(21, 31), boxes), audit=[])
    studio.annotate(21, [ZEBRA])
    sync(workspace, studio)
    sides = job(test=0.1)
    assert sizes(sides) == [24, 4, 2] and sides["train"] >= set(range(22, 31))
    coco = json.loads((tmp_path / "out/annotations/instances.json").read_text())
    found = [(x["task_id"], x["origin"]) for x in coco["annotations"] if x["task_id"] > 20]
    assert found == [(21, "drawn"), *((id_, "model") for id_ in range(22, 31))]
    assert sum(image.get("model_labelled", False) for image in coco["images"]) == 9
    audit = "| 3 | 17 | 95% | 98% | 95.9% | 90% | 97% | 93% | 90% |"
    assert audit in (tmp_path / "out/README.md").read_text()
    images = readable_images(tmp_path / "out/images")
    for labels in ("", "data.yaml", "labels"):
        assert len(read_annotations(tmp_path / "out" / labels, images)[1]) == 21
    assert sizes(job(human_only=True)) == [15, 4, 2]


def test_yolo_labels_lie_where_the_card_says_in_any_layout(
    workspace, studio, take_in, fruit, tmp_path
):
    frame = "gate.mp4/gate_000012500ms.jpg"
    names = ["a.gif", "a.jpg", "a.png", frame, "train/images/b.jpg"]
    for number, name in enumerate(names, start=1):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.open(fruit / f"images/fruit-{number:04d}.jpg").save(tmp_path / "photos" / name)
    take_in(tmp_path / "photos")
    for task_id in studio.tasks:
        studio.annotate(task_id, [CAT] * task_id)
    sync(workspace, studio)
    export(workspace, out := tmp_path / "out")
    images = json.loads((out / "annotations/instances.json").read_text())["images"]
    assert [image.get("original_name", image["file_name"]) for image in images] == names
    assert sorted(listed(out, "train") + listed(out, "val")) == [x["file_name"] for x in images]
    for image in images:
        by_card = out / "labels" / image["file_name"]
        by_trainers = Path(
            "/labels/".join(f"{out}/images/{image['file_name']}".rsplit("/images/", 1))
        )
        for path in (by_card, by_trainers):
            assert len(path.with_suffix(".txt").read_text().splitlines()) == image["id"]
    assert (images[3]["video"], images[3]["seconds"]) == ("gate.mp4", 12.5)


def test_a_lost_file_is_reported_and_the_rest_go_on(exported, folder, tmp_path):
    (folder / NAMES[5]).unlink()
    assert len(exported()["images"]) == 3
    assert (
        r"é \<고양이\>+1.jpg: the file cannot be read" in (tmp_path / "out/README.md").read_text()
    )


def test_a_replaced_picture_waits_for_its_boxes_to_be_checked(
    exported, take_in, folder, studio, tmp_path
):
    exported()
    Image.open(folder / NAMES[0]).rotate(180).save(folder / NAMES[0])
    Image.open(folder / NAMES[1]).save(folder / NAMES[1], quality=90)
    take_in(folder)
    assert [image["id"] for image in exported()["images"]] == [2, 3, 6]
    assert "task 1: the picture was replaced" in (tmp_path / "out/README.md").read_text()
    studio.annotate(1, [CAT])
    assert len(exported()["images"]) == 4


def test_an_import_is_no_negative_for_classes_that_its_file_lacks(exported, store, studio):
    studio.annotate(5, [CAT], lead_time=None)
    store.images.note_import([store.tasks.get(5).source], [1])
    [image] = [image for image in exported()["images"] if image["id"] == 5]
    assert image["not_exhaustive_category_ids"] == [1]


def test_labels_get_out_of_a_workspace_whose_disk_is_full(
    exported, workspace, studio, tmp_path, monkeypatch
):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    sync(workspace, studio)
    monkeypatch.setattr("backend.store.splits.Splits.keep_drawn", full)
    monkeypatch.setattr("backend.store.database.Store.put", full)
    with pytest.raises(UserError, match="free disk space"):
        sync(workspace, studio)
    contents = export(workspace, tmp_path / "out")
    assert len(contents.entries) == 4 and "later ones may differ" in str(contents.warnings)


def test_other_files_are_never_overwritten(exported, workspace, tmp_path):
    exported()
    (tmp_path / "out/images/mine.txt").write_text("notes")
    with pytest.raises(UserError, match=r"mine\.txt"):
        exported()
    export(workspace, tmp_path / "out.zip")
    assert "annotations/val.json" in zipfile.ZipFile(tmp_path / "out.zip").namelist()
    with pytest.raises(UserError, match="exists already"):
        export(workspace, tmp_path / "out.zip")


def test_the_folder_is_followed(exported, take_in, folder, store, studio, workspace, fruit):
    before = store.tasks.get(5).image.digest
    shutil.copy(fruit / "images/fruit-0020.jpg", folder / NAMES[4])
    Image.new("I;16", (9, 9)).save(folder / "new.tif")
    (folder / NAMES[3]).unlink()
    del studio.tasks[3]
    sync(workspace, studio)
    take_in(folder)
    assert store.tasks.get(5).image.digest != before
    assert store.images.problems() == {NAMES[3]: "the file is missing; put it back"}
    assert len(studio.tasks) == 6  # one new, and the deleted one stays deleted
    assert (workspace.served_images / "new.tif").read_bytes().startswith(b"\x89PNG")


def test_a_large_folder_opens_early_and_the_rest_follows(
    workspace, store, studio, folder, monkeypatch
):
    monkeypatch.setattr("backend.studio.folder.TASKS_A_REQUEST", 2)
    list(check_folder(workspace, store, folder))
    list(add_tasks(workspace, store, studio, seconds=-1))
    assert len(studio.tasks) == 2
    list(add_tasks(workspace, store, studio))
    assert len(studio.tasks) == len(NAMES)


def test_an_import_waits_only_for_the_labelled_images(
    workspace, store, studio, folder, monkeypatch
):
    monkeypatch.setattr("backend.studio.folder.TASKS_A_REQUEST", 2)
    list(check_folder(workspace, store, folder))
    labels = dict.fromkeys(map(source_of, NAMES[-3:]), Targets(Boxes.of([[0, 0, 1, 1]], [0])))
    list(add_tasks(workspace, store, studio, labels, seconds=-1))
    assert store.tasks.counts() == {"labelled": 3, "open": 1}


def test_a_moved_folder_is_taken_and_another_one_refused(
    exported, take_in, folder, fruit, tmp_path
):
    exported()
    take_in(folder.rename(tmp_path / "moved"))
    assert len(exported()["images"]) == 4
    with pytest.raises(UserError, match="holds others"):
        take_in(fruit / "images")


@pytest.mark.parametrize("name", ["generated", "bccd", "aquarium", "deeppcb", "pears"])
def test_labels_come_out_as_they_went_in(name, workspace, store, studio, fruit, tmp_path):
    source = fruit / "truth.json" if name == "generated" else SHARED_DATA / name / "test.json"
    if not source.exists():
        pytest.skip(f"the public set {name} is not beside the checkout")
    folder = source.parent / "images"
    list(check_folder(workspace, store, folder))
    classes, examples = read_annotations(source, store.images.in_folder())
    studio.__init__(classes)
    sync(workspace, studio)
    list(add_tasks(workspace, store, studio, new_labels(store, classes, examples)))
    export(workspace, tmp_path / "out")
    images = readable_images(tmp_path / "out/images")
    for labels in ("annotations/instances.json", "data.yaml"):
        names, back = read_annotations(tmp_path / "out" / labels, images)
        found = {example.image.name: example.targets.boxes for example in back}
        assert names == classes and len(back) == len(examples)
        for example in examples:
            ours, theirs, size = (
                found[example.image.name],
                example.targets.boxes,
                example.image.size,
            )
            assert ours.classes.tolist() == theirs.classes.tolist()
            assert ours.pixel_xywh(size) == pytest.approx(theirs.pixel_xywh(size), abs=0.02)
