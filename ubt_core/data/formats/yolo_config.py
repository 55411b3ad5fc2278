"""The files beside YOLO labels that give their class names and their splits."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ubt_core.data.formats.entries import ClassList
from ubt_core.data.formats.pairing import Parts, path_parts
from ubt_core.data.formats.split_names import split_named
from ubt_core.errors import UserError
from ubt_core.utils.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")
NAMES_FILES = ("*.yaml", "*.yml", "classes.txt", "*.names", "_darknet.labels")


@dataclass(frozen=True)
class Config:
    """The class name for each number, and all that a YAML file holds."""

    names: Mapping[int, str]
    path: Path | None
    settings: Mapping[str, Any]

    @property
    def classes(self) -> ClassList:
        return ClassList(tuple(self.names.values()), self.path)


def read_config(path: Path) -> Config:
    settings = _read_yaml(path) if path.suffix.lower() in YAML_SUFFIXES else None
    listed = _read_list(path) if settings is None else settings.get("names")
    if isinstance(listed, list):
        names = dict(enumerate(listed))
    elif isinstance(listed, dict) and all(key.isdecimal() for key in listed):
        names = dict(sorted(((int(key), name) for key, name in listed.items()), key=lambda x: x[0]))
    else:
        raise UserError(f"{path} needs `names`: a list, or names by number from 0.")
    names = {n: name.strip() if isinstance(name, str) else "" for n, name in names.items()}
    if not names or not all(names.values()) or len(set(names.values())) < len(names):
        raise UserError(
            f"{path} has a blank or repeated class name. Give each class one of its own."
        )
    if settings and settings.get("nc", str(len(names))) != str(len(names)):
        raise UserError(
            f"{path} has {len(names)} names, and another number as `nc`. Correct one of them."
        )
    return Config(names, path, settings or {})


def configs_by_folder(
    root: Path, folders: Collection[str], names: Sequence[str]
) -> dict[str, Config]:
    """For each folder below `root`: what its names files and those of its dataset agree on.

    Failing those, a file up to two folders above `root` serves, or else `names`.
    """
    configs_in = cache(lambda folder: list(_configs_in(folder)))
    root, given, found = root.resolve(), Config(dict(enumerate(names)), None, {}), {}
    dataset = [parent for parent in root.parents[:2] if _is_part_of(root, parent)]
    for name in folders:
        places = [root / name, *(root / parent for parent in Path(name).parents), *dataset]
        configs = [config for place in places for config in configs_in(place)]
        if not configs:
            configs = [*next(filter(None, map(configs_in, root.parents[:2])), []), given]
        found[name] = _agreed(configs)
    return found


def listed_under(
    keys: Sequence[str], root: Path, config: Config | None, labels: Collection[Parts]
) -> dict[Parts, str]:
    """For each label, or folder of labels, the last of the YAML file's `keys` that lists it.

    Without a YAML file, Darknet's `train.txt` and its like are read.
    """
    home = config.path.parent if config and config.path else root
    listed = config.settings if config else {path.stem: path.name for path in root.glob("*.txt")}
    known = {parts[:end] for parts in labels for end in range(1, len(parts) + 1)}
    by_stem = {parts[-1:]: parts for parts in labels}
    root_parts = path_parts(f"{root.resolve()}/_")[:-1]

    def below_root(parts: Parts) -> Parts | None:
        """A path may be from another machine, so its longest known tail counts."""
        if tail := next((parts[n:] for n in range(len(parts)) if parts[n:] in known), None):
            return tail
        return () if root_parts[len(root_parts) - len(parts) :] == parts else by_stem.get(parts)

    return {
        place: key
        for key in keys
        for place in map(below_root, _listed_paths([root, home], listed.get(key)))
        if place is not None
    }


def _is_part_of(root: Path, parent: Path) -> bool:
    """Whether `root` is a part such as `labels/train` of a dataset in `parent`."""
    below = path_parts(f"{root.relative_to(parent).as_posix()}/_")[:-1]
    return all(map(split_named, below))


def _configs_in(folder: Path) -> Iterator[Config]:
    for path in sorted({path for pattern in NAMES_FILES for path in folder.glob(pattern)}):
        if path.name[0] == "." or not path.is_file():
            continue
        if path.suffix not in YAML_SUFFIXES or _has_names(path):
            yield read_config(path)


def _has_names(path: Path) -> bool:
    """Whether a YAML file has `names`.

    One without that word is not parsed, so it may be invalid.
    """
    return b"names" in path.read_bytes() and "names" in _read_yaml(path)


def _agreed(configs: Sequence[Config]) -> Config:
    """The longest list of names.

    The others must be its prefixes, as labelImg's partial lists are.
    """
    fullest = max(configs, key=lambda config: (len(config.names), bool(config.settings)))
    for config in configs:
        if not config.names.items() <= fullest.names.items():
            raise UserError(
                f"{fullest.path or '--labels'} and {config.path or '--labels'} give different "
                "class names. Give the right YAML file as --annotations, or remove the wrong ones."
            )
    return fullest


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(read_text(path), yaml.BaseLoader)  # "no" and "007" stay names
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested hundreds deep. Give it a flat `names`.") from error
    return settings if isinstance(settings, dict) else {}


def _read_list(path: Path) -> list[str] | dict[str, str]:
    """A name on each line, which may have its number in front."""
    lines = read_text(path).strip().splitlines()
    numbered = [re.fullmatch(r"\s*(\d+)[:,\s]\s*(.+)", line) for line in lines]
    names = {match[1]: match[2] for match in numbered if match}
    return names if list(names) == [str(n) for n in range(len(lines))] else lines


def _listed_paths(homes: Sequence[Path], listed: object) -> Iterator[Parts]:
    """The folders that a setting names, and the images in the list files that it names."""
    for name in listed if isinstance(listed, list) else [listed]:
        if not isinstance(name, str) or not name:
            continue
        if not name.endswith(".txt"):
            yield path_parts(f"{name}/_")[:-1]
            continue
        places = (home / tail for tail in (name, Path(name).name) for home in homes)
        if file := next((place for place in places if place.is_file()), None):
            for line in read_text(file).splitlines():
                if line.strip():
                    yield path_parts(re.sub(r"\.\w+$", "", line.strip()))
