"""Formatting percentages, durations and counts."""

import time


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def tenths(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds:.1f} s"


def ago(moment: float | None) -> str:
    return "never" if moment is None else f"{duration(max(time.time() - moment, 0))} ago"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
