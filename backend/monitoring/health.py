"""Checks that need no Label Studio, and so import little: a container runs one often."""

import shutil
from pathlib import Path

from backend.store.facts import Link
from backend.workspace import Workspace
from ubt_core.errors import UserError

LEAST_FREE_BYTES = 10**9


def lack_of_room(folder: Path) -> str | None:
    """A warning if the disk is nearly full. The worker could not store one on a full disk."""
    if (free := shutil.disk_usage(folder).free) >= LEAST_FREE_BYTES:
        return None
    return f"Only {free // 10**6} MB are free on the disk of {folder}. Make room."


def require_answering(workspace: Workspace) -> None:
    import httpx  # `ubt status` has no need of it

    with workspace.store() as store:
        link = store.get(Link)
    if not workspace.is_running or not link.local_url:
        raise UserError(f"The backend is not running. {how_to_restart(link)}")
    try:
        httpx.get(f"{link.local_url}/health", trust_env=False).raise_for_status()
    except httpx.HTTPError:
        raise UserError(
            f"The backend does not answer at {link.local_url}. {how_to_restart(link)}"
        ) from None


def how_to_restart(link: Link) -> str:
    return f"Start `ubt {'up' if link.image_folder else 'connect'}` again."
