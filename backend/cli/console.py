"""Progress bars and warnings, on standard error."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ubt_core.progress import Progress

MOST_LISTED = 10


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)  # looked up now, as a live bar replaces it


def show_warnings() -> None:
    for package in ("backend", "ubt_core"):
        logging.getLogger(package).addHandler(_Warnings())


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage in a terminal; elsewhere a line now and then."""
    if not sys.stderr.isatty():
        yield _line_printer()
        return
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def report(stage: str, share: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=None)
            if share:
                bars.update(tasks[stage], total=1, completed=share)

        yield report


def _line_printer() -> Progress:
    printed: dict[str, float] = {}

    def report(stage: str, share: float) -> None:
        if stage not in printed or (share < 1 and time.monotonic() - printed[stage] > 10):
            print(f"{stage}: {share:.0%}" if stage in printed else f"{stage}…", file=sys.stderr)
            printed[stage] = time.monotonic()

    return report


def print_left_out(faults: Sequence[tuple[str, str]], full_list: str) -> None:
    for name, reason in faults[:MOST_LISTED]:
        print(f"Left out {name}: {reason}.")
    if len(faults) > MOST_LISTED:
        print(f"…and {len(faults) - MOST_LISTED} more, listed in {full_list}.")
