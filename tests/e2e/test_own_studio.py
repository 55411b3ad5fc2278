"""`ubt connect` on a team's own project, through crashes, and `ubt disconnect` after it."""

import json
import os
import random
import signal
import time
from collections import Counter

import httpx
import psutil
import pytest

from backend.studio import embedded
from backend.studio.client import Studio
from backend.workspace import LOGIN, Workspace
from tests.e2e.harness import Assistant, free_port, true_boxes, wait_for

CONFIG = """<View><Image name="pic" value="$url"/><Rectangle name="box" toName="pic"/>
<Labels name="kind" toName="pic"><Label value="apple" alias="a"/><Label value="lemon"/>
<Label value="plum"/></Labels><Choices name="light" toName="pic"><Choice value="dim"/></Choices>
</View>"""
KILLS = int(os.environ.get("UBT_SOAK_KILLS", 3))


class Team:
    """A Label Studio that we did not set up, with a personal access token and uploaded images."""

    def __init__(self, url, secrets, fruit):
        self.url, self.truth = url, true_boxes(fruit / "truth.json")
        self.api = api = httpx.Client(base_url=url, trust_env=False, timeout=120)
        api.get("/user/login/")
        form = {"email": LOGIN, "password": secrets.password}
        api.post("/user/login/", data=form | {"csrfmiddlewaretoken": api.cookies["csrftoken"]})
        api.event_hooks["response"] = [httpx.Response.raise_for_status]
        api.post(
            "/api/jwt/settings",
            json={"legacy_api_tokens_enabled": False, "api_tokens_enabled": True},
        )
        self.token = api.post("/api/token/").json()["token"]
        project = {"title": "Theirs", "label_config": CONFIG, "expert_instruction": "Ours"}
        self.project = api.post("/api/projects/", json=project).json()["id"]
        for name in sorted(self.truth)[:16]:
            upload = {"file": (name, (fruit / "images" / name).read_bytes())}
            api.post(f"/api/projects/{self.project}/import", files=upload)
        for task in self.tasks()[:4]:
            self.submit(task)
        other = {
            "task": self.tasks()[-1]["id"],
            "result": [],
            "model_version": "other",
            "score": 0.5,
        }
        api.post("/api/predictions/", json=other)

    def tasks(self):
        query = {"project": self.project, "fields": "all"}
        return self.api.get("/api/tasks/", params=query).json()["tasks"]

    def settings(self):
        project = self.api.get(f"/api/projects/{self.project}/").json()
        names = ("sampling", "model_version", "show_collab_predictions", "expert_instruction")
        return {name: project[name] or None for name in names}

    def submit(self, task, most=None):
        result = []
        for id_, (name, x, y, w, h) in enumerate(self.truth[task["data"]["url"][-14:]][:most]):
            common, place = (
                {"id": f"r{id_}", "to_name": "pic"},
                {"x": x, "y": y, "width": w, "height": h},
            )
            named = place | {"labels": [name.replace("apple", "a")]}
            result.append(common | {"from_name": "box", "type": "rectangle", "value": place})
            result.append(common | {"from_name": "kind", "type": "labels", "value": named})
        self.api.post(
            f"/api/tasks/{task['id']}/annotations/", json={"result": result, "lead_time": 9}
        )

    def box_counts(self):
        latest = {
            t["id"]: max(t["annotations"], key=lambda a: a["id"])
            for t in self.tasks()
            if t["annotations"]
        }
        return {id_: len(annotation["result"]) // 2 for id_, annotation in latest.items()}


@pytest.fixture(scope="module")
def team(fruit, tmp_path_factory):
    home, port = Workspace.create(tmp_path_factory.mktemp("team")), free_port()
    with embedded.studio_process(home, embedded.install(), "127.0.0.1", port) as server:
        embedded.wait_until_healthy(server, f"http://127.0.0.1:{port}")
        team = Team(f"http://127.0.0.1:{port}", home.secrets(), fruit)
        team.original_settings = team.settings()
        yield team


@pytest.fixture(scope="module")
def assistant(team, tmp_path_factory):
    assistant = Assistant(tmp_path_factory.mktemp("connected") / "workspace")
    yield assistant
    assistant.stop()


def connect(assistant, team, *options, token=None):
    variables = os.environ | {"LABEL_STUDIO_API_KEY": token or team.token}
    assistant.start("connect", team.url, "--project", team.project, *options, env=variables)


def test_a_refused_token_and_a_wrong_backend_address_are_named(assistant, team):
    with pytest.raises(AssertionError, match=r"answered 401.*LABEL_STUDIO_API_KEY"):
        connect(assistant, team, token="0" * 40)
    with pytest.raises(AssertionError, match="Give --backend-url"):
        connect(assistant, team, "--backend-url", f"http://127.0.0.1:{free_port()}")
    assert team.api.get("/api/ml/", params={"project": team.project}).json() == []
    assert team.settings() == team.original_settings


def test_it_learns_from_their_annotations_and_predicts_in_their_form(assistant, team):
    connect(assistant, team)
    assert "sampling: 'Sequential sampling' → 'Uncertainty sampling'" in assistant.log.read_text()
    assistant.wait_for_model(labels_seen=4)
    [prediction] = team.api.get(f"/api/projects/{team.project}/next/").json()["predictions"]
    assert {region["from_name"] for region in prediction["result"]} == {"box", "kind"}
    assert "BROKEN" not in assistant.run("doctor")
    assert team.token not in assistant.log.read_text()


def test_nothing_is_lost_or_left_running_when_processes_are_killed(assistant, team, tmp_path):
    rng = random.Random(0)
    for kill in range(KILLS):
        team.submit(rng.choice(team.tasks()[:10]), most=rng.randint(3, 9))
        time.sleep(rng.uniform(0, 12))
        [worker] = wait_for(psutil.Process(assistant.process.pid).children)
        if kill % 2 == 0:
            worker.send_signal(signal.SIGKILL)
            wait_for(lambda worker=worker: not worker.is_running())
            continue
        assistant.process.kill()
        assistant.process.wait()
        wait_for(lambda w=worker: not w.is_running() or w.status() == psutil.STATUS_ZOMBIE, 30)
        team.submit(rng.choice(team.tasks()[:10]))  # while the backend is down
        rng.choice(sorted((assistant.workspace / "features").glob("*.features"))).write_text("torn")
        (max((assistant.workspace / "models").glob("0*")) / "teacher.safetensors").write_text(
            "torn"
        )
        connect(assistant, team)
    version = assistant.status()["last_round"]["number"]
    assistant.run("train")
    assistant.wait_for_model(len(team.box_counts()), after_version=version)
    assistant.run("export", tmp_path / "out")
    boxes = json.loads((tmp_path / "out/annotations/instances.json").read_text())["annotations"]
    assert Counter(box["task_id"] for box in boxes) == team.box_counts()
    assert "Traceback" not in assistant.log.read_text()


def test_an_invitation_leads_to_the_sign_up_page(team):
    path = Studio(team.url, team.token, team.project).invitation()
    assert "token=" in path
    assert httpx.get(team.url + path, trust_env=False).status_code == 200


def test_disconnecting_puts_everything_back(assistant, team):
    labels = team.box_counts()
    assistant.stop()
    assistant.run("disconnect")
    assert team.settings() == team.original_settings and team.box_counts() == labels
    assert [p["model_version"] for task in team.tasks() for p in task["predictions"]] == ["other"]
    assert all(list(task["data"]) == ["url"] for task in team.tasks())
    for path in ("/api/ml/", "/api/webhooks/"):
        assert team.api.get(path, params={"project": team.project}).json() == []
