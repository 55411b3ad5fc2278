"""The real Label Studio, installed in its own environment and run on loopback."""

import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import httpx
from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from backend.processes import Child
from backend.workspace import LOGIN, Workspace
from labelstudio_config import FOLDER, LABEL_STUDIO_VERSION
from ubt_core.errors import UserError

START_SECONDS = 600
PASSED_VARIABLES = ("PATH", "HOME", "LANG", "LC_", "TMPDIR", "SSL_", "REQUESTS_CA", "AWS_CA")
"""Label Studio reads settings such as HOST and DEBUG without a prefix, so few get through."""


def install(version: str = LABEL_STUDIO_VERSION) -> Path:
    """Label Studio's Python, installed at first use and shared by all workspaces."""
    folder = user_cache_path("ubt", ensure_exists=True) / f"label-studio-{version}"
    python, done = folder / "bin/python", folder / "installed"
    with FileLock(f"{folder}.lock"):
        if not (done.exists() and python.exists()):
            _uv("venv", "--clear", "--python", os.path.realpath(sys.executable), folder)
            _uv("pip", "install", "--python", python, f"label-studio=={version}")
            done.touch()
    return python


def studio_process(workspace: Workspace, python: Path, port: int) -> Child:
    secrets = workspace.secrets()
    settings = tomllib.loads((FOLDER / "environment.toml").read_text()) | {
        "BASE_DATA_DIR": str(workspace.studio_data),
        "LOCAL_FILES_DOCUMENT_ROOT": str(workspace.document_root),
        "USERNAME": LOGIN,
        "PASSWORD": secrets.password,
        "USER_TOKEN": secrets.studio_token,
    }
    environment = {k: v for k, v in os.environ.items() if k.startswith(PASSED_VARIABLES)}
    environment |= {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    environment["PYTHONUNBUFFERED"] = "1"
    command = [str(python), str(FOLDER / "launch.py"), "start", "--no-browser"]
    command += ["--enable-legacy-api-token", "--internal-host", "127.0.0.1", "--port", str(port)]
    return Child("Label Studio", command, environment, workspace.logs / "label-studio.log")


def wait_until_healthy(studio: Child, url: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as http:
        while studio.is_alive and time.monotonic() < deadline:
            try:
                http.get(f"{url}/health/").raise_for_status()
            except httpx.HTTPError:
                time.sleep(0.2)
            else:
                return
    raise UserError(f"Label Studio did not start. The reason is at the end of {studio.log}.")


def _uv(*arguments: str | Path) -> None:
    result = subprocess.run([find_uv_bin(), "--quiet", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise UserError(
            "Cannot install Label Studio. Check the network and the disk, and run this again.\n"
            + result.stderr.strip()
        )
