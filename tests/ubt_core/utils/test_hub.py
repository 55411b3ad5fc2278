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
