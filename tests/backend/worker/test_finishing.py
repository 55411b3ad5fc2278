import json
import threading

import pytest
from typer.testing import CliRunner

from backend.cli import app
from backend.studio.client import StudioError
from backend.studio.finishing import release_all
from backend.worker.finishing import Finisher
from backend.workspace import finishing
from tests.backend.scripted_job import EASY, HARD, TRUTH, ScriptedJob, is_hard, predict
from ubt_core.errors import UserError


@pytest.fixture
def job(workspace, store, studio):
    job = ScriptedJob(workspace, store, studio, size=180)
    job.label(range(1, 61))
    return job


def test_the_estimate_comes_first_and_changes_nothing(job):
    run = job.estimate()
    assert (run.stage, run.remaining) == ("estimated", 120) and run.unopened > 50
    assert f"could take {run.unopened} of the 120 remaining" in job.status().finishing.sentences[0]
    assert len(job.queue()) == 120 and not job.studio.predictions


def test_an_estimate_needs_some_labels(workspace, store, studio):
    with pytest.raises(UserError, match="and there are 0"):
        ScriptedJob(workspace, store, studio, size=10).estimate()


def test_a_quality_that_is_out_of_reach_is_refused_with_a_remedy(job):
    run = job.estimate(0.999)
    assert run.stage == "refused" and "ask for less" in run.reason


def test_the_audit_is_served_first_without_boxes_and_judged_only_when_whole(job):
    audit = job.audit()
    served = {id_: (p["score"], p["result"]) for id_, p in job.studio.predictions.items()}
    assert served == dict.fromkeys(audit, (0, []))
    job.label(audit[1:])
    assert job.work().stage == "auditing" and not job.model_labelled()
    assert job.status().advice.headline == "Label the audit: 1 image to go"


def test_a_passed_audit_leaves_people_the_doubtful_images(job):
    accepted = job.accept()
    assert len(accepted) > 50 and job.closed() == accepted
    assert not any(job.studio.tasks[id_]["annotations"] for id_ in accepted)
    assert all(job.studio.predictions[id_]["result"] for id_ in accepted)
    doubtful = job.queue()
    assert sum(map(is_hard, doubtful)) > 0.8 * len(doubtful) and not {*doubtful} & {*accepted}
    with job.running():
        assert job.status().advice.headline.endswith(f"doubtful images: {len(doubtful)} to go")
        job.label(doubtful)
        status = job.status()
    assert status.finished and status.advice.headline == "The doubtful images are done"
    assert status.workload.model_labelled + status.workload.labelled == 180


@pytest.mark.parametrize("fault", ["missed", "skipped", "deleted"])
def test_a_failed_audit_accepts_nothing(job, fault):
    audit = job.audit()
    if fault == "deleted":
        for id_ in audit[1:]:
            del job.studio.tasks[id_]
        job.label(audit[:1])
    else:
        more = [*TRUTH, ("cat", 5, 60, 9, 9), ("cat", 20, 60, 9, 9)]
        job.label(audit, more, was_cancelled=fault == "skipped")
    run = job.work()
    assert run.stage == "refused" and "Label more images" in run.reason
    assert not job.model_labelled() and not job.closed()
    assert len(job.queue()) == 120 - len(audit)


def test_cancelling_an_audit_that_has_a_label_makes_the_next_one_larger(job):
    first = job.audit()
    finishing.cancel(job.store)
    job.work()
    assert {job.studio.predictions[id_]["score"] for id_ in first} == {1}
    second = job.audit()
    assert len(second) == len(first)
    job.label(second[:1])
    finishing.cancel(job.store)
    assert len(job.audit()) > len(first)


def test_a_second_audit_must_wait_for_the_first(job):
    job.audit()
    with pytest.raises(UserError, match="under way"):
        job.estimate()


def test_undo_gives_every_image_back(job):
    accepted = job.accept()
    assert finishing.undo(job.store) == len(accepted)
    assert not job.model_labelled() and set(accepted) < set(job.queue())
    assert "Yet to update in Label Studio" in job.status().finishing.sentences[0]
    job.work()
    assert not job.closed() and not job.status().finishing.sentences


def test_a_persons_label_or_a_new_picture_replaces_the_models(job):
    relabelled, replaced, *rest = job.accept()
    job.label([relabelled], TRUTH[:1])
    job.put_picture(replaced, "another")
    job.work()
    assert job.model_labelled() == rest
    assert replaced in job.queue() and replaced not in job.closed()
    assert not job.studio.predictions[replaced]["result"]


def test_an_outage_or_a_disconnection_loses_nothing(job, monkeypatch):
    def out_of_reach(*_):
        raise StudioError("Cannot reach Label Studio")

    job.label(job.audit())
    with monkeypatch.context() as patch, pytest.raises(StudioError):
        patch.setattr(job.studio, "set_finished", out_of_reach)
        job.work()
    job.work()
    assert job.closed() == job.model_labelled() != []
    release_all(job.store, job.studio)
    assert not job.closed()
    job.work()
    assert job.closed() == job.model_labelled()


def test_a_prediction_is_fixed_by_the_first_label(job):
    job.studio.clear(5)
    job.sync()
    job.store.predictions.put(5, EASY)
    assert len(job.store.predictions.get(5).shown) == len(HARD.shown)


def test_the_command_estimates_then_starts_the_audit(job, monkeypatch):
    def ubt(*arguments):
        return CliRunner().invoke(app, [*arguments, "--workspace", str(job.workspace.root)])

    def worker():
        with job.workspace.store() as store:
            while not done.wait(0.01):
                Finisher(job.workspace, store, job.studio).step(predict)

    monkeypatch.setattr("backend.cli.finishing.POLL_SECONDS", 0.01)
    assert "not running" in str(ubt("finish").exception)
    assert "between 0 and 1" in str(ubt("finish", "--precision", "95").exception)
    done, thread = threading.Event(), threading.Thread(target=worker, daemon=True)
    with job.running():
        thread.start()
        output = ubt("finish", "--precision", "0.7", "--recall", "0.7").stdout
        done.set()
        thread.join()
    assert output.index("could take") < output.index("Audit for 70% precision and 70% recall")
    assert json.loads(ubt("status", "--json").stdout)["finishing"]["latest"]["audit_left"] > 0
    assert "to the queue" in ubt("finish", "--undo").stdout
