"""Runs `label-studio`, in its own environment, until standard input closes."""

import os
import threading
from typing import Any

from django.db.backends.signals import connection_created
from label_studio.server import main


def exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def make_writers_take_turns(connection: Any, **_: Any) -> None:
    """Otherwise publishing boxes can fail a Submit with "database is locked"."""
    if connection.vendor == "sqlite":
        connection.connection.executescript(
            "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL"
        )
        connection.transaction_mode = "IMMEDIATE"


if __name__ == "__main__":
    threading.Thread(target=exit_with_parent, daemon=True).start()
    connection_created.connect(make_writers_take_turns)
    main()
