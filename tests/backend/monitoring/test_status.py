import json
import time

import pytest

from backend.monitoring.text import as_text
from backend.store.facts import Controls, SyncMark
from backend.store.learning import Round, Served
from backend.store.schema import Schema
from backend.web.app import create_app
from tests.backend.scripted_job import ScriptedJob
from ubt_core.evaluation.estimates import Estimate, Metrics


@pytest.fixture
def job(workspace, store, studio):
    return ScriptedJob(workspace, store, studio, size=40)


def page_of(job):
    secret = job.workspace.secrets().backend_secret
    return create_app(job.workspace).test_client().get("/", auth=("", secret)).text


def test_each_class_is_scored_on_boxes_from_before_the_label(job):
    job.label(range(1, 5))
    assert job.status().as_json()["scores"] is None and "first score comes" in page_of(job)
    job.label(range(5, 11))
    status = job.status()
    scores = json.loads(json.dumps(status.as_json()))["scores"]
    zebra, cat = scores["by_class"]["zebra"], scores["by_class"]["cat"]
    assert (zebra["right"], zebra["shown"], zebra["true"]) == (8, 8, 10)
    assert (cat["right"], cat["shown"], cat["true"]) == (18, 20, 20)
    assert (zebra["precision"], zebra["recall"], cat["precision"]) == (1, 0.8, 0.9)
    assert "zebra: precision 100% (8 of 8)" in as_text(status) and "too low" in as_text(status)
    page = page_of(job)
    assert "too low" in page and 'class="confusion"' in page
    assert page.count('class="mistakes"') == 2


def test_only_live_classes_are_shown(job):
    job.label(range(1, 11))
    with job.store.editing(Schema) as schema:
        schema.classes[0].merged_into = 1
    [row] = job.status().classes
    assert (row.name, row.boxes, row.scores.right) == ("cat", 30, 28)
    assert "zebra" not in page_of(job)


def test_a_worker_that_is_stopped_or_silent_is_not_said_to_be_training(job):
    with job.running("Training"):
        assert job.status().doing == "Training"
    with job.running("Training", last_beat=time.time() - 600):
        silent = job.status()
    assert silent.doing == "The worker does not answer" and "10 minutes ago" in silent.problems[0]
    assert job.status().doing == "Stopped"
    with job.workspace.claimed():
        assert job.status().doing == "Starting"


def test_a_paused_model_is_said_to_be_behind(job):
    job.store.add_round(Round(number=1, finished_at=0, labels_seen=3))
    job.store.put(Controls(paused=True))
    job.label(range(1, 11))
    with job.running():
        status = job.status()
    assert status.doing == "Paused" and "yet to learn from 7 new labels" in as_text(status)
    assert [row.boxes for row in status.classes] == [10, 20]


def test_held_out_scores_are_those_of_the_last_model_that_has_any(job):
    def metrics(avoided):
        share = Estimate(0.8, 0.7, 0.9)
        shares = {"precision": share, "recall": share, "by_image": {"a": (avoided, 100)}}
        return Metrics(ap=50, ap50=avoided, ap50_by_class=[70, None], **shares)

    job.label(range(1, 11))
    for number, labels, found in (1, 5, metrics(60)), (2, 60, metrics(61)), (3, 61, None):
        job.store.add_round(Round(number=number, finished_at=0, labels_seen=labels, metrics=found))
    job.store.put(Served(version=3))
    status = job.status()
    assert status.as_json()["held_out"]["ap50"] == 61 and "for model 2" in as_text(status)
    assert "stopped improving" in status.advice.headline and "model 2, on 1 image" in page_of(job)
    job.store.put(Served(version=1))
    assert job.status().held_out.ap50 == 60


def skipped(job):
    job.studio.clear(40)
    job.label([40], was_cancelled=True)


def unreadable(job):
    job.store.images.put_problem("new.jpg", "new.jpg", job.workspace.root, "it is cut short", "1")


def not_yet_synced(job):
    with job.store.editing(SyncMark) as mark:
        mark.studio_task_count += 1


def synced_long_ago(job):
    with job.store.editing(SyncMark) as mark:
        mark.synced_at -= 600


def in_review(job):
    job.store.tasks.set_review(1, "Missed a cat")


@pytest.mark.parametrize(
    ("leave_work", "words"),
    [
        (skipped, "Skipped: 1 image"),
        (unreadable, "Unreadable: 1 image"),
        (not_yet_synced, "Still adding 1 image"),
        (synced_long_ago, "last read, 10 minutes ago"),
        (in_review, "lists 1 image to check"),
    ],
)
def test_the_job_is_not_finished_while_work_may_be_left(job, leave_work, words):
    job.label(range(1, 41))
    with job.running():
        assert job.status().finished and "Every image is labelled" in page_of(job)
        leave_work(job)
        status, page = job.status(), page_of(job)
    assert not status.finished and "Every image" not in page + as_text(status)
    assert words in page and words in as_text(status)


def test_the_finish_form_names_a_bad_figure(job):
    client = create_app(job.workspace).test_client()
    auth = "", job.workspace.secrets().backend_secret
    for precision in ("100", "nan", "high"):
        client.post("/finish", data={"precision": precision, "recall": "90"}, auth=auth)
        assert "precision must be a percentage" in client.get("/", auth=auth).text


def test_a_crowded_held_out_image_does_not_make_the_prefills_look_quicker(job):
    job.store.tasks.hold_out(2)
    job.label([1], [("cat", 0, 0, 9, 9)], lead_time=3)
    job.label([2], [("cat", 10 * n, 0, 9, 9) for n in range(8)], lead_time=24)
    assert as_text(job.status()).count("3.0 s per box") == page_of(job).count("<b>3.0 s</b>") == 2
