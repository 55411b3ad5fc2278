"""Child processes, which end when their standard input closes and so are never orphaned."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

MOST_LOG_BYTES = 20_000_000


class Child:
    """A child in its own process group, so that Ctrl-C reaches only the parent.

    It stays in our session, as Linux may weigh niceness only within one.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        environment: Mapping[str, str],
        log: Path | None = None,
    ) -> None:
        self.name = name
        self.log = log
        self._command = command
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        self.stop()
        with ExitStack() as files:
            output = None
            if self.log:
                if self.log.exists() and self.log.stat().st_size > MOST_LOG_BYTES:
                    self.log.replace(self.log.with_suffix(".old.log"))
                output = files.enter_context(self.log.open("ab"))
            self._process = subprocess.Popen(
                self._command,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                process_group=0,
            )

    def stop(self) -> None:
        if self._process:
            process, self._process = self._process, None
            try:
                process.communicate(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def exit_with_parent() -> None:
    """Exit when standard input closes. A child process runs this in a thread."""
    os.read(0, 1)
    os._exit(0)  # every write is atomic, so any moment is a safe one
