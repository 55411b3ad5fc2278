"""Runs `label-studio`, in its own environment, until standard input closes."""

import os
import sys
import threading
from pathlib import Path
from typing import Any

import next_task  # type: ignore[import-not-found]
from django.conf import settings
from django.db.backends.signals import connection_created
from label_studio.server import LS_PATH, main


def exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def make_writers_take_turns(connection: Any, **_: Any) -> None:
    """Make SQLite writers wait, or publishing could fail a Submit with "database is locked"."""
    if connection.vendor == "sqlite":
        connection.connection.executescript(
            "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL"
        )
        connection.transaction_mode = "IMMEDIATE"


def put_our_templates_first() -> None:
    """Loads Label Studio's settings as `main` would. Another settings module cannot extend them."""
    sys.path.insert(0, LS_PATH)
    os.environ["DJANGO_SETTINGS_MODULE"] = "label_studio.core.settings.label_studio"
    settings.TEMPLATES[0]["DIRS"].insert(0, Path(__file__).with_name("templates"))


if __name__ == "__main__":
    threading.Thread(target=exit_with_parent, daemon=True).start()
    connection_created.connect(make_writers_take_turns)
    put_our_templates_first()
    next_task.install()
    main()
