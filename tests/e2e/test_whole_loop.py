"""One labelling job, in order, on a real Label Studio in a real browser."""

import shutil
import stat

import pytest
from pycocotools.coco import COCO

from backend.labels import read_labels
from backend.workspace import Workspace
from tests.e2e.browser import Annotator
from tests.e2e.harness import Assistant, file_name, true_boxes, wait_for
from ubt_core.boxes import Boxes
from ubt_core.evaluation.edits import match

CLASSES = ["apple", "lemon", "plum"]


def as_boxes(rows):
    classes = [CLASSES.index(row[0]) for row in rows]
    return Boxes.from_pixel_xywh([row[1:] for row in rows], classes, (100, 100), None)


@pytest.fixture(scope="module")
def images(fruit, tmp_path_factory):
    folder = shutil.copytree(fruit / "images", tmp_path_factory.mktemp("job") / "my photos")
    (folder / "broken.jpg").write_bytes((folder / "fruit-0001.jpg").read_bytes()[:3000])
    return folder


@pytest.fixture(scope="module")
def truth(fruit):
    return true_boxes(fruit / "truth.json")


@pytest.fixture(scope="module")
def assistant(images):
    assistant = Assistant(images.parent / "workspace")
    try:
        yield assistant.start("up", images, "--labels", ",".join(CLASSES))
    finally:
        assistant.stop()


@pytest.fixture(scope="module")
def annotator(browser, assistant):
    annotator = Annotator(browser, assistant)
    yield annotator
    annotator.page.close()


def test_every_readable_image_becomes_a_task(assistant, truth):
    assert sorted(map(file_name, assistant.tasks())) == sorted(truth)
    assert "Left out broken.jpg: the file is damaged" in assistant.log.read_text()
    assert assistant.status()["model"] is None
    assert stat.S_IMODE((assistant.workspace / "secrets.json").stat().st_mode) == 0o600


def test_start_training_trains_on_what_was_drawn(assistant, annotator, truth):
    annotator.label_all_tasks()
    for _ in range(2):  # too few for training to start by itself
        # From the right, so that no drag starts inside a box that is there already.
        for name, *box in sorted(truth[file_name(annotator.task)], key=lambda box: -box[1]):
            annotator.draw(str(CLASSES.index(name) + 1), *box)
        annotator.screenshot("1-drawn")
        annotator.submit()
    annotator.start_training()
    annotator.screenshot("2-start-training")
    assistant.wait_for_model(labels_seen=2)


def test_corrections_train_by_themselves_and_skips_do_not_count(assistant, annotator, truth):
    annotator.label_all_tasks()
    annotator.skip()
    for task in [t for t in assistant.tasks() if not t["annotations"]][-4:]:
        if task["id"] != annotator.task["id"]:
            assistant.submit(task, truth[file_name(task)])
    submitted = sum(task["total_annotations"] for task in assistant.tasks())
    model = assistant.wait_for_model(labels_seen=submitted)
    assistant.wait_for_model(labels_seen=submitted, after_version=model["version"])


def test_a_task_that_was_open_during_a_round_still_submits(annotator):
    annotator.skip()


def test_a_moved_prefill_reaches_the_pool_and_the_export(assistant, annotator, truth, tmp_path):
    name, shown = file_name(annotator.task), annotator.boxes()
    annotator.screenshot("3-prefilled")
    assert (match(as_boxes(shown), as_boxes(truth[name])) > 0).sum() >= 0.5 * len(truth[name])

    inward = 3 if shown[0][1] < 50 else -3
    annotator.move(shown[0], right=inward, down=0)
    annotator.screenshot("4-moved")
    task_id = annotator.task["id"]
    [moved] = [r["value"] for r in annotator.submit()["result"] if r["origin"] != "prediction"]
    assert moved["x"] == pytest.approx(shown[0][1] + inward, abs=0.5)
    place = [moved[key] for key in ("x", "y", "width", "height")]

    with Workspace.open(assistant.workspace).store() as store:
        [label] = wait_for(lambda: [x for x in read_labels(store) if x.task.id == task_id])
        assert len(store.prefills.latest(task_id).shown) == len(shown)
        assert label.task.shown == store.prefills.latest(task_id).id
    assert pytest.approx(place) in label.example.targets.boxes.pixel_xywh((100, 100)).tolist()

    assistant.run("export", tmp_path / "out")
    coco = COCO(tmp_path / "out/annotations/instances.json")
    [image] = [image for image in coco.imgs.values() if image["file_name"] == name]
    pixels = [value * side / 100 for value, side in zip(place, (640, 480) * 2, strict=True)]
    assert pytest.approx(pixels, abs=0.01) in [box["bbox"] for box in coco.imgToAnns[image["id"]]]
    assert (tmp_path / "out/images" / name).is_file()


def test_each_task_has_one_prediction_and_the_stream_follows_their_scores(assistant, annotator):
    assistant.submit(annotator.task, annotator.boxes())
    annotator.visit("data")

    def head_is_served_next():
        waiting = [t for t in assistant.tasks() if not t["annotations"] and t["predictions"]]
        assert all(len(task["predictions"]) == 1 for task in waiting)
        head = min(waiting, key=lambda task: task["predictions"][0]["score"])
        served = assistant.next_task()
        assistant.submit(served, [], was_cancelled=True)
        return served["id"] == head["id"]

    assert head_is_served_next() or head_is_served_next()  # a round may end in between


def test_it_exports_when_stopped_and_resumes_where_it_was(assistant, images, truth, tmp_path):
    last = next(task for task in assistant.tasks() if not task["annotations"])
    assistant.submit(last, [])
    tasks = assistant.tasks()
    assistant.stop()
    model = assistant.status()["model"]
    features = {path: path.stat().st_ino for path in (assistant.workspace / "features").iterdir()}

    assert "synced with Label Studio" in assistant.run("export", tmp_path / "out")
    coco = COCO(tmp_path / "out/annotations/instances.json")
    submitted = sorted(file_name(task) for task in tasks if task["total_annotations"])
    assert sorted(image["file_name"] for image in coco.imgs.values()) == submitted

    assistant.start("up", images, "--labels", "plum,<b>pear</b>")
    assert assistant.status()["model"]["version"] == model["version"]
    assert [t["total_annotations"] for t in assistant.tasks()] == [
        t["total_annotations"] for t in tasks
    ]
    project = assistant.api.get(f"/api/projects/{assistant.project}/").json()
    assert project["parsed_label_config"]["label"]["labels"] == [*CLASSES, "<b>pear</b>"]
    [webhook] = assistant.api.get("/api/webhooks/", params={"project": assistant.project}).json()
    assert webhook["url"] == f"{assistant.backend.base_url}/webhook"
    assistant.run("train")
    assistant.wait_for_model(len(submitted), after_version=model["version"])
    assert all(
        path.stat().st_ino == inode
        for path, inode in features.items()
        if path.suffix == ".features"
    )
