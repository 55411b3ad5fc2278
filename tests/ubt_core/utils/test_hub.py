import selectors
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from ubt_core.utils.hub import model_folder


def test_a_download_sends_no_usage_data(monkeypatch, tmp_path):
    agents = []

    def download(model, file):
        agents.append(build_hf_headers()["user-agent"])
        return str(tmp_path / file)

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert "torch" in build_hf_headers()["user-agent"]
    assert model_folder("nobody/nothing") == tmp_path
    assert agents and not any("torch" in agent for agent in agents)


def test_a_timeout_of_years_becomes_one_that_the_system_accepts(monkeypatch, tmp_path):
    def download(model, file):
        with Path(__file__).open() as ready, selectors.PollSelector() as selector:
            selector.register(ready, selectors.EVENT_READ)
            selector.select(constants.HF_HUB_ETAG_TIMEOUT)
        return str(tmp_path / file)

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert model_folder("nobody/nothing") == tmp_path
