"""Detects a dead or frozen worker by a file's time, which can be updated on a full disk."""

import time
from contextlib import suppress
from typing import Literal

from backend.store.facts import Activity
from backend.utils.errors import MENDABLE
from backend.workspace import Workspace

BEAT_SECONDS = 2
SILENT_SECONDS = 10 * BEAT_SECONDS

WorkerState = Literal["stopped", "starting", "unresponsive", "running"]


def keep_beating(workspace: Workspace) -> None:
    """Clear the last worker's activity, then touch the heartbeat file forever, in a thread."""
    with suppress(*MENDABLE), workspace.store() as store:
        store.put(Activity())
    while True:
        with suppress(OSError):
            workspace.heartbeat.touch()
        time.sleep(BEAT_SECONDS)


def worker_state(workspace: Workspace) -> WorkerState:
    if not workspace.is_running:
        return "stopped"
    if (beat := last_beat(workspace)) is None:
        return "starting"
    return "running" if time.time() - beat < SILENT_SECONDS else "unresponsive"


def last_beat(workspace: Workspace) -> float | None:
    """None until the worker of this start of the service has begun."""
    try:
        return workspace.heartbeat.stat().st_mtime
    except FileNotFoundError:
        return None
