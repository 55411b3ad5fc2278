"""How long jobs report their progress, without knowing who listens."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done."""


def silent(stage: str, share: float) -> None:
    """Discard a progress report."""


def tracked[T](items: Sequence[T], stage: str, progress: Progress) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(stage, done / len(items))
        yield item
    progress(stage, 1.0)


def batches[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def finish[T](job: Generator[tuple[str, float], None, T], progress: Progress = silent) -> T:
    """Run a job that yields its progress to the end, and return its result."""
    while True:
        try:
            progress(*next(job))
        except StopIteration as end:
            return end.value


@contextmanager
def stage(name: str, progress: Progress) -> Iterator[None]:
    """Report a stage whose length is not known."""
    progress(name, 0.0)
    yield
    progress(name, 1.0)
