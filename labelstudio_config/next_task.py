"""Fixes two faults in how Label Studio gives a team its next tasks."""

import threading
from functools import cache
from typing import Any

from django.core.signals import request_started


def install() -> None:
    request_started.connect(_before_a_request)


def _before_a_request(**_: Any) -> None:
    _patch()


@cache
def _patch() -> None:
    """Label Studio's modules can be imported only once Django is set up."""
    from projects.functions import next_task  # type: ignore[import-not-found]

    by_score, one_at_a_time = next_task._try_uncertainty_sampling, threading.Lock()

    def by_score_or_any(tasks: Any, project: Any, solved: Any, user: Any, prepared: Any) -> Any:
        """If colleagues hold every scored task, Label Studio would say that none is left."""
        found = by_score(tasks, project, solved, user, prepared)
        return found or next_task._get_random_unlocked(tasks, user)

    next_task._try_uncertainty_sampling = by_score_or_any
    # On SQLite, nothing else keeps two people who ask at once from getting the same task.
    next_task.conditional_atomic = lambda predicate: one_at_a_time
