"""The real Label Studio, installed in its own environment."""

import os
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path

import httpx
from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from backend.utils.processes import Child
from backend.workspace import LOGIN, Workspace
from labelstudio_config import FOLDER, LABEL_STUDIO_VERSION
from ubt_core.errors import UserError
from ubt_core.utils.files import staged

DATABASE = "label_studio.sqlite3"
OVERRIDES = FOLDER / "overrides.txt"
START_SECONDS = 600
PASSED_VARIABLES = ("PATH", "HOME", "LANG", "LC_", "TMPDIR", "SSL_", "REQUESTS_CA", "AWS_CA")
"""Only these variables are passed on, as Label Studio reads names such as HOST and DEBUG."""


def install() -> Path:
    """Label Studio's environment, made at first use and shared by all workspaces.

    It holds an empty database too, as making one takes half a minute and copying it no time.
    """
    folder = user_cache_path("ubt", ensure_exists=True) / f"label-studio-{LABEL_STUDIO_VERSION}"
    python = folder / "bin/python"
    with FileLock(f"{folder}.lock"):
        if not ((folder / DATABASE).exists() and python.exists()):
            create_environment(folder, LABEL_STUDIO_VERSION)
            settings = _environment(BASE_DATA_DIR=str(folder / "data"))
            _run([python, "-m", "label_studio.server", "version"], settings)
            (folder / "data" / DATABASE).rename(folder / DATABASE)
    return folder


def create_environment(folder: Path, version: str) -> None:
    uv, python, package = find_uv_bin(), folder / "bin/python", f"label-studio=={version}"
    _run([uv, "-q", "venv", "--clear", "--python", os.path.realpath(sys.executable), folder])
    _run([uv, "-q", "pip", "install", "--python", python, "--overrides", OVERRIDES, package])


def studio_process(workspace: Workspace, installed: Path, host: str, port: int) -> Child:
    if not (workspace.studio_data / DATABASE).exists():
        with staged(workspace.studio_data / DATABASE) as draft:
            shutil.copyfile(installed / DATABASE, draft)
    secrets = workspace.secrets()
    environment = _environment(
        BASE_DATA_DIR=str(workspace.studio_data),
        LOCAL_FILES_DOCUMENT_ROOT=str(workspace.document_root),
        USERNAME=LOGIN,
        PASSWORD=secrets.password,
        USER_TOKEN=secrets.studio_token,
    )
    command = [str(installed / "bin/python"), str(FOLDER / "launch.py"), "start", "--no-browser"]
    command += ["--internal-host", host, "--port", str(port)]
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


def _environment(**settings: str) -> dict[str, str]:
    fixed = tomllib.loads((FOLDER / "environment.toml").read_text())
    passed = {
        name: value for name, value in os.environ.items() if name.startswith(PASSED_VARIABLES)
    }
    ours = {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    return passed | fixed | ours | {"PYTHONUNBUFFERED": "1"}


def _run(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> None:
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise UserError(
            "Cannot install Label Studio. Check the network and the disk, and run this again.\n"
            + "\n".join(result.stderr.strip().splitlines()[-5:])
        )
