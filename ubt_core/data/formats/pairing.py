"""Finding the image that an entry of a label file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ubt_core.data.formats.entries import Entry, ImageName
from ubt_core.data.formats.split_names import ROLE_FOLDERS, split_named, split_of_folders

Parts = tuple[str, ...]

MOST_NAMESAKES = 20
"""More images than this with one name count as ambiguous, to avoid quadratic time."""


@dataclass(slots=True)
class Match:
    """The images that an entry may mean.

    Attributes:
        choice: Which of the entry's names matched.
        folders: What the entry's whole path has in front of the image's name.
    """

    entry: Entry
    images: Sequence[str] = ()
    choice: int = 0
    folders: Parts = ()


def path_parts(name: str) -> Parts:
    """A path from any system, without case, and without folders such as `images` and `labels`."""
    *folders, file = _spelt(name.casefold())
    return *(f for f in folders if f not in ROLE_FOLDERS), file


def match_images(entries: Iterable[Entry], names: Sequence[str], folder: Path) -> list[Match]:
    """Match each entry to those of the `names` in `folder` whose path ends like its own."""
    index = cache(lambda kind: _Index(names, kind))
    folders_of = cache(lambda root, below: path_parts(f"{root.resolve()}/{below}/_")[:-1])
    matches = []
    for entry in entries:
        match = Match(entry)
        for choice, name in enumerate(entry.names):
            below = "" if name.kind == "stem" else entry.file.name.rpartition("/")[0]
            images, folders = index(name.kind).find(name, folders_of(entry.file.root, below), entry)
            if len(images) == 1 and (not match.images or images[0] in match.images):
                match = Match(entry, images, match.choice if match.images else choice, folders)
                break
            if images and not match.images:
                match = Match(entry, images, choice, folders)
        matches.append(match)
    if own := folders_of(folder, ""):
        _unmatch_other_folders(matches, own[-1])
    return matches


class _Index:
    def __init__(self, names: Sequence[str], kind: str) -> None:
        self._by_path: dict[Parts, list[str]] = defaultdict(list)
        self._by_tail: dict[Parts, list[str]] = defaultdict(list)
        for name in names:
            *folders, file = path_parts(name)
            if kind == "stem":
                file = file.rpartition(".")[0]
            elif kind == "upload":  # as Django stores it
                file = re.sub(r"[^-\w.]", "", file.strip().replace(" ", "_"))
            parts = (*folders, file)
            self._by_path[parts].append(name)
            for start in range(1, len(parts)):
                self._by_tail[parts[start:]].append(name)

    def find(self, name: ImageName, place: Parts, entry: Entry) -> tuple[Sequence[str], Parts]:
        """`place` is the folder that the name may be relative to."""
        own = path_parts(name.text)
        whole = place + own
        for start in range(len(whole)):
            if images := self._by_path.get(whole[start:]):
                return _spelt_most_alike(images, name), whole[:start]
            if start == len(place) and own in self._by_tail:
                return self._in_sub_folders(own, place, entry), ()
        return (), ()

    def _in_sub_folders(self, tail: Parts, place: Parts, entry: Entry) -> Sequence[str]:
        """Among images with the same name, prefer those in the label file's folder or split."""
        for folder in reversed(place):
            if (folder, *tail) not in self._by_tail:
                break
            tail = (folder, *tail)
        images = self._by_tail[tail]
        if len(images) > MOST_NAMESAKES:
            return images
        splits = {image: split_of_folders(image.split("/")[:-1]) for image in images}
        if lies_in := split_of_folders([*place[-1:], *entry.file.name.split("/")[:-1]]):
            images = [image for image in images if splits[image] in (None, lies_in)]
        return [image for image in images if splits[image] == entry.split] or images


def _spelt(name: str) -> list[str]:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return [part for part in parts[:-1] if part not in ("", ".", "..")] + parts[-1:]


def _spelt_most_alike(images: Sequence[str], name: ImageName) -> Sequence[str]:
    """Tells apart paths that differ only in case, or by a folder called `images`."""
    if len(images) == 1:
        return images
    wanted, likeness = _spelt(name.text), {}
    for image in images:
        parts = _spelt(image.rpartition(".")[0] if name.kind == "stem" else image)
        shared = sum(a == b for a, b in zip(parts[::-1], wanted[::-1], strict=False))
        likeness[image] = shared, parts == wanted
    return [image for image in images if likeness[image] == max(likeness.values())]


def _unmatch_other_folders(matches: Sequence[Match], own: str) -> None:
    """Given the images in `train`, the labels of `val/1.jpg` must not go to `1.jpg`."""
    parents = {match.folders[:-1] for match in matches if match.folders[-1:] == (own,)}
    splits = defaultdict(set)
    for match in matches:
        if len(match.images) == 1 and match.entry.split:
            splits[match.images[0]].add(match.entry.split)
    names_repeat = any(split_named(own) in found and len(found) > 1 for found in splits.values())
    for match in matches:
        lies_beside = match.folders and match.folders[:-1] in parents and match.folders[-1] != own
        if lies_beside or (names_repeat and match.entry.split not in (None, split_named(own))):
            match.images = ()
