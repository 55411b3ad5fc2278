"""How datasets say which split an image is in: by the name of a file or of a folder."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ubt_core.structures.targets import Split

ROLE_FOLDERS = {"images", "labels", "jpegimages", "annotations"}
"""Where labels lie beside images, only these folder names tell their paths apart."""

_SPLITS: dict[Split, str] = {
    "train": "train(ing)?",
    "val": "val(id(ation)?)?",
    "test": "test(ing)?(-dev)?",
}


@lru_cache(maxsize=4096)
def split_named(name: str) -> Split | None:
    """The split that a name such as `valid`, `val2017`, `DET-val` or `obj_val_data` stands for."""
    for split, word in _SPLITS.items():
        if re.fullmatch(rf"(.*[-_ ])?{word}([-_]?\d{{4}}|[-_](images|labels|data))?", name, re.I):
            return split
    return None


def split_of_folders(folders: Iterable[str]) -> Split | None:
    return next(filter(None, map(split_named, reversed(list(folders)))), None)


def splits_of_paths(names: Iterable[str]) -> list[Split | None]:
    """Each file's split, from its folders. A single folder such as `crash_test` is no split."""
    splits = [split_of_folders(name.split("/")[:-1]) for name in names]
    return splits if len(set(splits) - {None}) > 1 else [None] * len(splits)


@lru_cache(maxsize=4096)
def split_of_file(name: str) -> Split | None:
    """The split in a file name such as `instances_val2017.json`, unless it names several."""
    splits = {split_named(word) for word in re.split(r"[-_. ]", name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_beside_others(path: Path) -> Split | None:
    """The split in the name of the given file or folder, or of the folder that holds it.

    Anything may be called `test`, so it counts only where another split lies beside it.
    """
    path = path.resolve()
    folder = path.parent if path.is_file() else path
    folder = folder.parent if folder.name.lower() in ROLE_FOLDERS else folder
    places = [(folder, split_named)]
    for place, split_of in [(path, split_of_file), *places] if path.is_file() else places:
        if (split := split_of(place.name)) and any(
            split_of(other.name) not in (None, split) for other in place.parent.glob("*")
        ):
            return split
    return None
