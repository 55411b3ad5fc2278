"""The state of a workspace, read from its store alone."""

from typing import Any

from backend.store.facts import Activity, Link, Problems, Served, SyncMark
from backend.workspace import Workspace


def read_status(workspace: Workspace) -> dict[str, Any]:
    """What `ubt status --json` prints."""
    if not workspace.exists:
        return {"running": False, "studio": None, "model": None}
    running = workspace.is_running
    with workspace.store() as store:
        link, served, last = store.get(Link), store.get(Served), store.last_round()
        counts = store.tasks.counts()
        studio = {"url": link.studio_url, "project": link.project}
        model = {"version": served.version, "labels_seen": last.labels_seen if last else 0}
        return {
            "running": running,
            "studio": studio if link.studio_url else None,
            "model": model if last else None,
            "backend_url": link.backend_url,
            "activity": (
                store.get(Activity) if running else Activity(stage="Stopped")
            ).model_dump(),
            "problems": list(store.get(Problems).by_part.values()),
            "tasks": {
                state: counts[state] for state in ("labelled", "open", "skipped", "unreviewed")
            },
            "unreadable": store.images.problems(),
            "last_round": last.model_dump(include={"number", "finished_at", "refusal"})
            if last
            else None,
            "synced_at": store.get(SyncMark).synced_at,
        }
