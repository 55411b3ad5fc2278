import copy
import json
import shutil

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from backend.cli import app
from backend.export import export
from backend.store.facts import Link
from backend.store.schema import Schema
from backend.studio.client import StudioError
from backend.studio.folder import add_tasks, check_folder
from backend.studio.interface import parse_config, with_labels
from backend.studio.sync import sync
from backend.workspace.versions import Versions
from tests.backend.fake_studio import FakeStudio
from ubt_core.errors import UserError
from ubt_core.modeling.model import Model

NAMES = ["van", "car", "sign", "bike"]


@pytest.fixture
def studio(workspace, store, fruit, tmp_path, monkeypatch):
    """Task n has a box of each of the first n classes, and task 5 is open."""
    studio = FakeStudio(NAMES)
    monkeypatch.setattr("backend.studio.client.Studio.of", lambda _: studio)
    (tmp_path / "photos").mkdir()
    for path in sorted((fruit / "images").iterdir())[:5]:
        shutil.copy(path, tmp_path / "photos")
    list(check_folder(workspace, store, tmp_path / "photos"))
    list(add_tasks(workspace, store, studio))
    for task_id in range(1, 5):
        studio.annotate(task_id, [(x, 20 * n, 0, 9, 9) for n, x in enumerate(NAMES[:task_id])])
    sync(workspace, studio)
    return studio


@pytest.fixture
def ubt(workspace, studio):
    def ubt(*arguments, answer="y"):
        command = [*map(str, arguments), "--workspace", str(workspace.root)]
        return CliRunner().invoke(app, command, input=answer, catch_exceptions=False).output

    return ubt


@pytest.fixture
def exported(workspace, studio, tmp_path):
    def exported():
        sync(workspace, studio)
        export(workspace, tmp_path / "out")
        return json.loads((tmp_path / "out/annotations/instances.json").read_text())

    return exported


def buttons(studio):
    labels = parse_config(studio.config).iter("Label")
    return [label.get("value") for label in labels if label.get("visible") != "false"]


def counts(coco):
    ids = [box["category_id"] for box in coco["annotations"]]
    assert set(ids) <= {category["id"] for category in coco["categories"]}
    return {each["id"]: (each["name"], ids.count(each["id"])) for each in coco["categories"]}


def test_changes_reach_the_screen_and_the_export_and_can_be_undone(ubt, studio, exported, tmp_path):
    tasks, original = copy.deepcopy(studio.tasks), exported()
    labels = sorted(sorted(x.items()) for x in parse_config(studio.config).iter("Label"))
    said = ubt("merge", "van", "--into", "car")
    assert "van (id 1) is merged into car (id 2), with its 4 boxes on 4 images" in said
    assert "sign is dropped, with its 2 boxes on 2 images" in ubt("drop", "sign")
    assert "car (id 2) becomes vehicle, with its 7 boxes" in ubt("rename", "car", "vehicle")
    assert buttons(studio) == ["vehicle", "bike"]
    coco, out = exported(), tmp_path / "out"
    assert counts(coco) == {2: ("vehicle", 7), 4: ("bike", 1)}
    assert not any("not_exhaustive_category_ids" in image for image in coco["images"])
    assert yaml.safe_load((out / "data.yaml").read_text())["names"] == {0: "vehicle", 1: "bike"}
    assert [x[0] for x in max(out.glob("labels/*")).read_text().splitlines()] == ["0", "0", "1"]
    for text in ((out / "README.md").read_text(), ubt("classes").partition("--undo")[0]):
        assert "vehicle" in text and not {"van", "car", "sign"} & set(text.split())
    for _ in range(3):
        ubt("classes", "--undo")
    assert exported() == original and studio.tasks == tasks
    assert sorted(sorted(x.items()) for x in parse_config(studio.config).iter("Label")) == labels
    with pytest.raises(UserError, match="nothing can be undone"):
        ubt("classes", "--undo")


@pytest.mark.parametrize("answer", ["n", ""])
def test_nothing_changes_without_a_yes(answer, ubt, studio, store):
    with pytest.raises(UserError, match="Nothing was changed"):
        ubt("drop", "van", answer=answer)
    assert buttons(studio) == [*store.get(Schema).live_classes().values()] == NAMES
    assert "Done" in ubt("drop", "van", "--yes", answer=answer)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rename", "van", "$image"], "cannot show"),
        (["rename", "van", " "], "new name"),
        (["rename", "bike", "sign"], "stores the boxes of another class"),
        (["merge", "van", "--into", "sign"], "no class sign. The classes are: van, car, bike"),
        (["merge", "van", "car", "--into", "car"], "into itself"),
        (["drop", "van", "car", "bike"], "no class left"),
    ],
)
def test_mistakes_are_refused(arguments, message, ubt):
    ubt("drop", "sign")
    with pytest.raises(UserError, match=message):
        ubt(*arguments)


def test_a_stopped_workspace_tells_label_studio_at_its_next_start(ubt, studio, store, workspace):
    store.put(Link(image_folder="photos"))
    assert "at the next sync" in ubt("merge", "van", "sign", "--into", "car")
    ubt("merge", "car", "--into", "bike")
    contents = export(workspace, workspace.root.with_name("out"))
    assert contents.classes == {3: "bike"} and contents.origins.total() == 10
    assert buttons(studio) == NAMES
    sync(workspace, studio)
    assert buttons(studio) == ["bike"] and store.get(Schema).live_numbers() == [3] * 4


def test_labels_still_sync_if_label_studio_refuses_the_interface(ubt, studio, exported):
    def refuse(config):
        raise StudioError("403")

    studio.set_label_config = refuse
    assert "at the next sync" in ubt("drop", "sign")
    studio.annotate(5, [("bike", 0, 0, 9, 9), ("sign", 0, 0, 9, 9)])
    assert counts(exported()) == {1: ("van", 4), 2: ("car", 3), 4: ("bike", 2)}


def test_an_image_labelled_without_a_class_is_no_negative_when_it_returns(ubt, studio, exported):
    ubt("drop", "sign")
    studio.annotate(5, [], lead_time=1e-4)
    ubt("classes", "--undo")
    assert [x.get("not_exhaustive_category_ids") for x in exported()["images"]] == [None] * 4 + [
        [3]
    ]


@pytest.mark.parametrize("old_name_stays", [True, False])
def test_a_name_added_in_label_studio_can_rejoin_its_class(
    old_name_stays, ubt, studio, store, exported
):
    store.put(Link(image_folder="photos"))
    replaced = studio.config.replace('"car"', '"auto"')
    studio.config = with_labels(studio.config, "label", ["auto"]) if old_name_stays else replaced
    before = counts(exported())
    studio.annotate(5, [], lead_time=1e-4)
    studio.annotate(1, [("van", 0, 0, 9, 9), ("auto", 0, 0, 9, 9)], lead_time=1e-4)
    exported()
    assert "auto (id 5) is merged into auto (id 2)" in ubt("rename", "car", "auto")
    coco = exported()
    assert counts(coco) == {1: ("van", 4), 2: ("auto", 4), 3: ("sign", 2), 4: ("bike", 1)}
    assert not any("not_exhaustive_category_ids" in image for image in coco["images"])
    assert buttons(studio) == ["van", "auto", "sign", "bike"]
    ubt("classes", "--undo")
    assert counts(exported()) == before | {5: ("auto", 1)}


def test_a_merge_of_store_format_2_leaves_no_ghost(store, studio, exported):
    studio.config = with_labels(studio.config, "label", ["auto"])
    stored = store.get(Schema).model_dump(include={"labels", "classes"})
    for label in stored["labels"]:
        del label["number"]
    stored["classes"][0] |= {"name": "car", "former_names": ["van"]}
    stored["classes"][1] |= {"name": "car (merged)"}
    store.put(Schema.model_validate_json(json.dumps(stored)))
    assert counts(exported()) == {1: ("car", 7), 3: ("sign", 2), 4: ("bike", 1), 5: ("auto", 0)}
    assert buttons(studio) == ["car", "sign", "bike", "auto"]


def test_the_exported_model_has_the_classes_of_the_dataset(workspace, saved, pool, cache, tmp_path):
    def ubt(*arguments):
        command = [*map(str, arguments), "--workspace", str(workspace.root)]
        CliRunner().invoke(app, command, input="y", catch_exceptions=False)

    first, second, *others = pool.classes
    sync(workspace, FakeStudio([*pool.classes, "late"]))
    with workspace.store() as store:
        store.put(Link(image_folder="photos"))
        Versions(workspace, store).start_from(saved)
    ubt("merge", first, "--into", "late")
    ubt("drop", second)
    ubt("export-model", tmp_path / "model")
    before, after = (Model.load(folder, cache) for folder in (saved, tmp_path / "model"))
    assert after.classes == [*others, "late"]
    images = [example.image for example in pool.labelled]
    old, new = (
        np.concatenate([np.array(x.classes)[x.suggestions(x.detect(i)).classes] for i in images])
        for x in (before, after)
    )
    assert {first, second} <= set(old)
    assert (new == "late").sum() == pytest.approx((old == first).sum(), abs=1)
