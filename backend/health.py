"""Whether the backend answers. It imports little, as a container asks every half minute."""

import httpx

from backend.store.facts import Link
from backend.workspace import Workspace
from ubt_core.errors import UserError


def require_answering(workspace: Workspace) -> None:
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
