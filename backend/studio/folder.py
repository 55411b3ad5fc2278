"""Turns the user's image folder into tasks. The folder itself is only read."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from backend.store.database import Store
from backend.store.facts import Fact, Link
from backend.store.schema import Schema
from backend.studio.client import Json, Studio
from backend.studio.regions import imported_regions
from backend.studio.sync import sync
from backend.workspace import Workspace
from ubt_core.data.frames import VideoFrames
from ubt_core.data.images import (
    browsers_show,
    find_media,
    inspect_files,
    inspect_image,
    write_browser_copy,
)
from ubt_core.errors import ImageError, UserError
from ubt_core.progress import batches
from ubt_core.structures.image_file import FRAME_RATE, ImageFile, is_video
from ubt_core.structures.targets import Targets
from ubt_core.utils.files import staged

LOCAL_FILES = "/data/local-files/?d=images/"
FRAMES = "frames"
"""The folder in the workspace that holds the frames of videos."""
BATCH = 200
LEAST_BATCH = 4
BATCH_SECONDS = 2.0
"""Large files are checked in smaller batches, so that progress shows."""
TASKS_A_REQUEST = 1000
FIRST_TASKS_SECONDS = 10


class Intake(Fact):
    frame_rate: float = FRAME_RATE


def source_of(name: str) -> str:
    return LOCAL_FILES + quote(os.fsencode(name))


def adopt_folder(store: Store, folder: Path) -> None:
    """Use this image folder from now on.

    A moved folder is accepted, but one with different images is refused.
    """
    with store.editing(Link) as link:
        if link.image_folder not in (None, str(folder)):
            ours = [
                t.image
                for t in store.tasks.in_state("labelled")
                if t.source.startswith(LOCAL_FILES)
            ]
            ours += [task.image for task in store.tasks.sample_open(10)]
            sample = [image for image in ours if image][:20]
            if sum(_is_in(folder, image, store.folder / FRAMES) for image in sample) < 0.8 * len(
                sample
            ):
                raise UserError(
                    f"This workspace labels the images in {link.image_folder}, and {folder} holds "
                    "others. Give another --workspace for them."
                )
        link.image_folder = str(folder)


def check_folder(workspace: Workspace, store: Store, folder: Path) -> Iterator[float]:
    """Inspect new and changed files, and let Label Studio serve them. Yields the share done.

    Videos come last. Their frames are kept in the workspace, and are served as they are written.
    """
    known, names = store.images.stamps(), find_media(folder)
    paths = {name: folder / name for name in names if not is_video(name)}
    videos = [name for name in names if is_video(name)]
    for name in videos:
        with suppress(ImageError):
            paths |= VideoFrames(folder, name, workspace.root / FRAMES).paths()
    for source in known.keys() - {source_of(name) for name in (*paths, *videos)}:
        _mark_missing(workspace, store, source, known[source])
    for share in _check_files(workspace, store, paths, known):
        yield share / (1 + len(videos))
    for done, name in enumerate(videos, start=1):
        for share in _check_video(workspace, store, folder, name, known):
            yield (done + share) / (1 + len(videos))


def _check_video(
    workspace: Workspace, store: Store, folder: Path, name: str, known: dict[str, str]
) -> Iterator[float]:
    """Extract and check a video's frames. The video itself is stored only if it is unreadable."""
    source, stamp, rate = source_of(name), _stamp(folder / name), store.get(Intake).frame_rate
    if known.get(source) == stamp or not rate:
        return
    if source in known:
        store.images.forget(source)
    try:
        frames = VideoFrames(folder, name, workspace.root / FRAMES)
        due = None
        for share in frames.extract(rate):
            if time.monotonic() > (due := due or time.monotonic() + BATCH_SECONDS):
                yield from (share for _ in _check_files(workspace, store, frames.paths(), known))
                yield share
                due = time.monotonic() + BATCH_SECONDS
        if due:
            yield from (1.0 for _ in _check_files(workspace, store, frames.paths(), known))
    except ImageError as error:
        store.images.put_problem(source, name, folder / name, error.reason, stamp)


def _check_files(
    workspace: Workspace, store: Store, paths: Mapping[str, Path], known: dict[str, str]
) -> Iterator[float]:
    """Inspect the files whose size or time differs from `known`, and update `known`."""
    stamps = {name: _stamp(path) for name, path in paths.items()}
    changed = [name for name, stamp in stamps.items() if known.get(source_of(name)) != stamp]
    known |= {source_of(name): stamps[name] for name in changed}
    done, size = 0, LEAST_BATCH
    while names := changed[done : done + size]:
        started = time.monotonic()
        images, problems = inspect_files({name: paths[name] for name in names})
        for image in images:
            _serve(image, workspace.served_images / image.name)
        with store.transaction():
            for image in images:
                store.images.put(source_of(image.name), image, stamps[image.name])
            for name, problem in problems.items():
                (workspace.served_images / name).unlink(missing_ok=True)
                store.images.put_problem(source_of(name), name, paths[name], problem, stamps[name])
            store.note_change()
        done += len(names)
        is_quick = time.monotonic() - started < BATCH_SECONDS / 2
        size = min(2 * size, BATCH) if is_quick else max(size // 2, LEAST_BATCH)
        yield done / len(changed)


def add_tasks(
    workspace: Workspace,
    store: Store,
    studio: Studio,
    labels: Mapping[str, Targets] = {},
    seconds: float = FIRST_TASKS_SECONDS,
) -> Iterator[float]:
    """Make a task of each checked file that never had one, with any `labels` for its source.

    The labelled files go first. The others are left to a later call once `seconds` have passed.
    """
    deadline = time.monotonic() + seconds
    if not store.images.without_task():
        return
    sync(workspace, studio, wait=True)  # a crash may have left tasks that we do not know
    schema = store.get(Schema)
    if moved := store.images.moved():  # the task, and its labels, follow the file
        for done, batch in enumerate(batches(list(moved.items()), BATCH)):
            yield done * BATCH / len(moved)
            renamed = {t.id: new for old, new in batch for t in store.tasks.with_source(old)}
            studio.set_data(schema.data_key, renamed)
            with store.transaction():
                for old, new in batch:
                    store.images.hand_over(old, new)
        sync(workspace, studio, wait=True)
    sources = sorted(store.images.without_task(), key=lambda source: source not in labels)
    requests = batches(sources, TASKS_A_REQUEST)
    for done, request in enumerate(requests, start=1):
        tasks: list[Json] = []
        for source in request:
            tasks.append({"data": {schema.data_key: source}})
            if source in labels:
                result = imported_regions(labels[source], schema)
                tasks[-1]["annotations"] = [{"result": result, "ground_truth": False}]
        studio.add_tasks(tasks)
        note_imports(store, {source: labels[source] for source in request if source in labels})
        yield done / len(requests)
        if request[-1] not in labels and time.monotonic() > deadline:
            break
    sync(workspace, studio, wait=True)  # only once, as each sync rereads the last seconds' tasks


def note_imports(store: Store, labels: Mapping[str, Targets]) -> None:
    """Record, by source, the classes that were looked for when these labels were made."""
    count = len(store.get(Schema).classes)
    with store.transaction():
        for source, targets in labels.items():
            searched = [number for number in range(count) if number not in targets.unknown_classes]
            store.images.note_import([source], searched)


def _is_in(folder: Path, image: ImageFile, frames: Path) -> bool:
    try:
        if (frame := image.video_time) and (folder / frame.video).is_file():
            return image.name in VideoFrames(folder, frame.video, frames).paths()
        return inspect_image(folder, image.name).digest == image.digest
    except ImageError:
        return False


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "unreadable"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_mode} {path}".encode(
        errors="replace"
    ).decode()


def _mark_missing(workspace: Workspace, store: Store, source: str, stamp: str) -> None:
    if stamp == "missing":
        return
    name = unquote(source.removeprefix(LOCAL_FILES))
    if not is_video(name):
        (workspace.served_images / name).unlink(missing_ok=True)
    if store.images.had_task(source):
        store.images.mark_missing(source)
        store.note_change()
    else:
        store.images.forget(source)


def _serve(image: ImageFile, target: Path) -> None:
    """Link the file for Label Studio to serve, or convert it if browsers would show it wrongly."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    if browsers_show(image):
        target.symlink_to(image.path)
    else:
        with staged(target) as draft:
            write_browser_copy(image, draft)
