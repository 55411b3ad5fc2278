"""Validated reads and atomic writes."""

import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ubt_core.errors import UserError

OUTPUT_MARKER = ".ubt"
"""A folder that holds this file is our own output, and is never searched for images."""

LITTER = {".DS_Store", "Thumbs.db"}
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def find_files(folder: Path, suffixes: Collection[str]) -> list[str]:
    """The sorted names of such files in a folder and its sub-folders, less hidden ones."""
    names, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited or (OUTPUT_MARKER in files and here != folder):
            folders.clear()
            continue
        visited.add(here.resolve())
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in SYSTEM_FOLDERS)
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        names += [
            prefix + file
            for file in files
            if file[0] != "." and f".{file.rpartition('.')[2]}".lower() in suffixes and "." in file
        ]
    return sorted(names)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error


def read_json[M: BaseModel](path: Path, shape: type[M], kind: str) -> M:
    """Read a user's file, or say what keeps it from being of this `kind`."""
    try:
        return shape.model_validate(load_json(path))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        reason = f"{place}: {fault['msg']}" if place else "it must be one JSON object"
        raise UserError(f"{path} is not {kind}: {reason}.") from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a free path to write a file or folder to, which then takes the place of `target`."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, previous = (target.with_name(f".{uuid.uuid4().hex}.partial") for _ in range(2))
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(previous)
        draft.replace(target)
        remove(previous)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def require_replaceable(folder: Path, our_files: set[str]) -> None:
    """Refuse to write to a folder that holds anything but `our_files`, named relative to it."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a new or empty folder.")
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if not path.is_dir() and name not in our_files and path.name not in LITTER:
            raise UserError(
                f"{folder} holds other files, such as {name}. Name a new or empty folder."
            )
