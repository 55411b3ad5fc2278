import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from backend.store.schema import Schema
from backend.studio.regions import prediction
from backend.studio.sync import sync, sync_labels
from backend.workspace import Workspace
from tests.backend.fake_studio import FakeStudio, now
from ubt_core.structures.boxes import Boxes

CAT = ("cat", 10, 10, 20, 20)
TWO_BOXES = Boxes.of([[0.1, 0.1, 0.3, 0.3], [0.5, 0.5, 0.7, 0.7]], [1, 1], [0.9, 0.8])


def add(studio, count):
    studio.add_tasks([{"data": {"$undefined$": f"/data/upload/{n}.jpg"}} for n in range(count)])


def test_what_counts_as_a_human_label(workspace, store, studio):
    add(studio, 6)
    studio.annotate(1, [CAT])
    studio.annotate(2, [])
    studio.annotate(3, [CAT], was_cancelled=True)
    studio.annotate(5, [CAT], lead_time=None)["result"][0]["id"] = "ubt-1-0"
    studio.annotate(6, [], lead_time=None, parent_prediction=4)
    sync(workspace, studio)
    states = [store.tasks.get(id_).state for id_ in range(1, 7)]
    assert states == ["labelled", "labelled", "skipped", "open", "unreviewed", "unreviewed"]
    assert store.tasks.get(1).source == "/data/upload/0.jpg"


def test_ground_truth_counts_else_the_latest(workspace, store, studio):
    add(studio, 3)
    truth, _ = studio.annotate(1, [CAT], ground_truth=True), studio.annotate(1, [])
    _, latest = studio.annotate(2, []), studio.annotate(2, [CAT])
    studio.annotate(2, [], was_cancelled=True)
    studio.annotate(3, [CAT]), studio.annotate(3, [CAT])
    sync(workspace, studio)
    tasks = list(store.tasks.in_state("labelled"))
    assert [task.annotation for task in tasks[:2]] == [truth, latest]
    assert [task.disputed for task in tasks] == [True, True, False]


def test_effort_is_measured_on_the_boxes_that_were_on_screen(workspace, store, studio):
    add(studio, 1)
    sync(workspace, studio)
    on_screen = store.prefills.add(1, 1, 0.5, TWO_BOXES, shown_count=2)
    store.prefills.add(1, 2, 0.3, TWO_BOXES, shown_count=1)
    result = prediction(on_screen, store.get(Schema))["result"]
    result[1]["value"]["x"] += 2
    studio.annotate(1, [("zebra", 80, 80, 9, 9)])["result"] += result
    sync(workspace, studio)
    assert store.tasks.get(1).shown == on_screen.id
    [(_, effort, _)] = store.efforts.over_time(10)
    assert (effort.edits_saved, effort.strict_edits_saved, effort.seconds) == (
        2 / 3,
        2 / 3 - 1 / 6,
        9,
    )


def test_a_box_that_was_deleted_and_drawn_again_saved_nothing(workspace, store, studio):
    add(studio, 1)
    sync(workspace, studio)
    prefill = store.prefills.add(1, 1, 0.5, TWO_BOXES, shown_count=2)
    kept = prediction(prefill, store.get(Schema))["result"][1:]
    annotation = studio.annotate(1, [CAT, ("zebra", 80, 80, 9, 9)])
    annotation["result"][1]["id"] = "clicked-1"
    annotation["result"] += kept
    sync(workspace, studio)
    [(_, effort, _)] = store.efforts.over_time(10)
    assert effort.edits_saved == 0
    assert (effort.shown, effort.kept, effort.drawn, effort.clicked) == (2, 1, 1, 1)


def test_changes_that_move_no_timestamp_are_found_by_content(workspace, store, studio):
    add(studio, 4)
    renamed, moved = studio.annotate(1, [CAT]), studio.annotate(2, [CAT])
    sync(workspace, studio)
    renamed["result"][0]["value"]["rectanglelabels"] = ["zebra"]  # as renaming in bulk does
    studio.tasks[2]["annotations"].clear()  # as Remove Duplicated Tasks does
    studio.tasks[3]["annotations"].append(moved)
    studio.tasks[4]["data"]["$undefined$"] = "another.jpg"
    sync(workspace, studio, full=True)
    assert [store.tasks.get(id_).annotation for id_ in (1, 2, 3)] == [renamed, None, moved]
    assert store.tasks.get(4).source == "another.jpg"


def test_an_export_finds_those_changes_to_labels_too(workspace, store, studio):
    add(studio, 3)
    renamed, moved = studio.annotate(1, [CAT]), studio.annotate(2, [CAT])
    sync(workspace, studio)
    renamed["result"][0]["value"]["rectanglelabels"] = ["zebra"]
    studio.tasks[3]["annotations"].append(studio.tasks[2]["annotations"].pop())
    sync_labels(workspace, studio)
    assert [store.tasks.get(id_).annotation for id_ in (1, 2, 3)] == [renamed, None, moved]


def test_a_deleted_prediction_and_a_removed_reason_are_noticed(workspace, store, studio):
    add(studio, 2)
    sync(workspace, studio)
    studio.publish({1: "boxes"})
    for task_id in (1, 2):
        store.tasks.set_generation(task_id, 3)
    store.tasks.set_review(1, "A reason that someone has removed from the task's data")
    studio.set_data("note", {1: "edited"})
    sync(workspace, studio, full=True)
    assert [task.id for task in store.tasks.without_prediction(9)] == [2]
    assert not store.tasks.in_review()


def test_a_copy_of_a_prediction_never_becomes_a_persons_label(workspace, store, studio):
    add(studio, 2)
    empty = studio.annotate(1, [], lead_time=None, parent_prediction=4)
    studio.annotate(2, [CAT], lead_time=None, parent_prediction=5)  # another model's, unscored
    sync(workspace, studio)
    studio.update_annotation(empty["id"], parent_prediction=None)  # the prediction was deleted
    sync(workspace, studio, full=True)
    assert store.tasks.counts() == {"unreviewed": 2}


def test_taking_a_star_away_does_not_make_an_annotation_the_latest(workspace, store, studio):
    add(studio, 1)
    starred, latest = studio.annotate(1, [CAT], ground_truth=True), studio.annotate(1, [])
    sync(workspace, studio)
    studio.update_annotation(starred["id"], ground_truth=False)
    sync(workspace, studio)
    assert store.tasks.get(1).annotation == latest


def test_new_work_is_seen_while_every_task_is_being_checked(workspace, store, studio, monkeypatch):
    monkeypatch.setattr("backend.studio.sync.CATCH_UP_SECONDS", -1)
    add(studio, 4)
    studio.annotate(4, [CAT])
    listing, seen = studio.summaries, []

    def one_task_a_page(changed_after, annotated=False):
        [tasks] = listing(changed_after, annotated)
        for task in tasks:
            if not (changed_after or annotated):
                seen.append([task.id for task in store.tasks.in_state("labelled")])
                if task["id"] == 1:  # by now, the summary of task 2 is out of date
                    studio.annotate(2, [CAT])
                    sync(workspace, studio)
            yield [task]

    studio.summaries = one_task_a_page
    sync(workspace, studio)
    assert seen == [[4], [2, 4], [2, 4], [2, 4]] and store.tasks.ids() == {1, 2, 3, 4}


ANYTHING = st.recursive(
    st.sampled_from([None, 1, 10**400, "cat", "labels", "rectanglelabels"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("x"), inner),
    max_leaves=3,
)
VALUES = st.fixed_dictionaries(
    {key: st.just(9) | ANYTHING for key in ("x", "y", "width", "height")},
    optional=dict.fromkeys(["rotation", "labels", "rectanglelabels"], ANYTHING),
)
ODD_REGIONS = st.fixed_dictionaries({"type": ANYTHING, "id": ANYTHING, "value": VALUES | ANYTHING})


@given(st.lists(ODD_REGIONS | ANYTHING, max_size=4) | ANYTHING, st.sampled_from([None, 5]))
def test_no_result_that_the_api_accepts_stops_the_sync(result, lead_time):
    with tempfile.TemporaryDirectory() as folder:
        workspace, studio = Workspace.create(Path(folder)), FakeStudio(["cat"])
        add(studio, 1)
        studio.annotate(1, [CAT])
        odd = studio.annotate(1, result=result, lead_time=lead_time)
        sync(workspace, studio)
        with workspace.store() as store:
            assert store.tasks.get(1).annotation == odd


EVENTS = st.sampled_from(["add", "submit", "skip", "edit", "clear", "delete", "sync", "sync"])


@given(st.lists(st.tuples(EVENTS, st.integers(0, 9)), max_size=25))
def test_any_history_ends_in_label_studios_state(events):
    with tempfile.TemporaryDirectory() as folder:
        workspace, studio = Workspace.create(Path(folder)), FakeStudio(["cat"])
        add(studio, 3)
        for event, pick in [*events, ("sync", 0)]:
            task = list(studio.tasks.values())[pick % len(studio.tasks)] if studio.tasks else None
            if event == "sync":
                sync(workspace, studio)
            elif event == "add" or not task:
                add(studio, 1)
            elif event in ("submit", "skip"):
                studio.annotate(task["id"], [CAT] * pick, was_cancelled=event == "skip")
            elif event == "edit" and task["annotations"]:
                task["updated_at"] = now()
                task["annotations"][0] |= {"result": [], "updated_at": now()}
            elif event == "clear":
                studio.clear(task["id"])
            elif event == "delete":
                del studio.tasks[task["id"]]
        with workspace.store() as store:
            assert store.tasks.ids() == studio.tasks.keys()
            for id_, task in studio.tasks.items():
                ours = store.tasks.get(id_)
                submitted = [a for a in task["annotations"] if not a["was_cancelled"]]
                assert (ours.state == "labelled") == bool(submitted)
                assert (ours.state == "open") == (not task["annotations"])
                assert ours.annotation in (submitted or [None])
