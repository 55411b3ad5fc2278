"""Requests to the worker, as files. Most are empty, so that repeats merge into one."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal, get_args

from ubt_core.utils.files import staged

Signal = Literal["sync", "train", "settings"]
TaskRequest = Literal["score", "publish"]
"""Both ask for a task's boxes. Only `publish` sends them to Label Studio too."""

MOST_LISTED = 1000


class Requests:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._clicks = folder / "clicks"

    def create(self) -> None:
        for kind in get_args(TaskRequest):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)

    def post(self, signal: Signal) -> None:
        (self.folder / signal).touch()

    def holds(self, signal: Signal) -> bool:
        return (self.folder / signal).exists()

    def take(self, signal: Signal) -> bool:
        """Whether the signal was posted since it was last taken."""
        try:
            (self.folder / signal).unlink()
        except FileNotFoundError:
            return False
        return True

    def request(self, kind: TaskRequest, task_id: int) -> None:
        (self.folder / kind / str(task_id)).touch()

    def withdraw(self, kind: TaskRequest, task_id: int) -> None:
        (self.folder / kind / str(task_id)).unlink(missing_ok=True)

    def requested(self, kind: TaskRequest) -> list[int]:
        """The requested tasks, up to a limit, as Label Studio may ask for a whole project."""
        with os.scandir(self.folder / kind) as entries:
            ids = (int(entry.name) for entry in entries if entry.name.isdecimal())
            return sorted(islice(ids, MOST_LISTED))

    def ask_click(self, request: str, seconds: float) -> str | None:
        """The worker's answer to a click, or None if it gives none in time."""
        asked = self._clicks / f"{time.time_ns()}-{uuid.uuid4().hex}.request"
        answer, deadline = asked.with_suffix(".answer"), time.monotonic() + seconds
        try:
            with staged(asked) as draft:
                draft.write_text(request, encoding="utf-8")
            while not answer.exists():
                if time.monotonic() > deadline:
                    return None
                time.sleep(0.005)
            return answer.read_text(encoding="utf-8")
        finally:
            asked.unlink(missing_ok=True)
            answer.unlink(missing_ok=True)

    def clicks(self) -> Iterator[tuple[str, str]]:
        """The name and the request of each click that waits, oldest first."""
        for path in sorted(self._clicks.glob("*.request")):
            with suppress(FileNotFoundError):  # its asker gave up
                yield path.stem, path.read_text(encoding="utf-8")

    def answer_click(self, name: str, answer: str) -> bool:
        """Write the answer to a click. Returns whether the caller was still waiting."""
        try:
            (self._clicks / f"{name}.request").unlink()
        except FileNotFoundError:
            return False
        with staged(self._clicks / f"{name}.answer") as draft:
            draft.write_text(answer, encoding="utf-8")
        return True
