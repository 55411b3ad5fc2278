"""Rolling copies of the annotations, in the JSON that Label Studio imports."""

import json
from datetime import UTC, datetime

from backend.store.facts import Schema
from backend.workspace import Workspace
from ubt_core.files import staged

KEPT = 30


def back_up(workspace: Workspace) -> None:
    """Write a new copy, unless the newest one is the same."""
    with workspace.store() as store:
        key = store.get(Schema).data_key
        tasks = [
            {"data": {key: task.source}, "annotations": [_importable(task.annotation)]}
            for task in store.tasks.in_state("labelled")
            if task.annotation
        ]
    text, copies = json.dumps(tasks), sorted(workspace.backups.glob("annotations-*.json"))
    if not tasks or (copies and copies[-1].read_text() == text):
        return
    name = f"annotations-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.json"
    with staged(workspace.backups / name) as draft:
        draft.write_text(text)
    for old in copies[: -KEPT + 1]:
        old.unlink()


def _importable(annotation: dict[str, object]) -> dict[str, object]:
    return {key: annotation.get(key) for key in ("result", "lead_time", "ground_truth")}
