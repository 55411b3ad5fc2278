"""Fits torch's threads to the cores that nobody else is using."""

import time

import psutil
import torch

WINDOW_SECONDS = 1.0


class CoreShare:
    """Sets torch's thread count.

    Its threads synchronise at every operation, so one on a busy core slows all the others.
    """

    def __init__(self) -> None:
        self._most = torch.get_num_threads()
        self._since, self._ours = time.monotonic(), time.process_time()
        psutil.cpu_percent()

    def adjust(self) -> None:
        now, ours = time.monotonic(), time.process_time()
        if now - self._since < WINDOW_SECONDS:
            return
        idle = (psutil.cpu_count() or 1) * (1 - psutil.cpu_percent() / 100)
        available = idle + (ours - self._ours) / (now - self._since)
        torch.set_num_threads(min(max(round(available), 1), self._most))
        self._since, self._ours = now, ours
