"""Progress bars and warnings, on standard error."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ubt_core.progress import Progress, stage

MOST_LISTED = 10


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # looked up now, as a live bar replaces it


def show_warnings() -> None:
    for package in ("backend", "ubt_core"):
        logging.getLogger(package).addHandler(_Warnings())
    logging.getLogger("ubt_core.api.inputs").setLevel(logging.INFO)  # the summary of an import


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show a bar for each stage in a terminal, and an occasional line anywhere else."""
    if not sys.stderr.isatty():
        yield _line_printer()
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def report(name: str, share: float) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=None)
            if share:
                bars.update(tasks[name], total=1, completed=share)

        yield report


@contextmanager
def loading() -> Iterator[None]:
    """Show progress during imports that take seconds."""
    with progress_bars() as progress, stage("Loading", progress):
        yield


def _line_printer() -> Progress:
    printed: dict[str, float] = {}

    def report(name: str, share: float) -> None:
        if name not in printed or (share < 1 and time.monotonic() - printed[name] > 10):
            print(f"{name}: {share:.0%}" if name in printed else f"{name}…", file=sys.stderr)
            printed[name] = time.monotonic()

    return report


def print_left_out(faults: Sequence[tuple[str, str]], full_list: str) -> None:
    for name, reason in faults[:MOST_LISTED]:
        print(f"Left out {name}: {reason}.")
    if len(faults) > MOST_LISTED:
        print(f"…and {len(faults) - MOST_LISTED} more, listed in {full_list}.")
