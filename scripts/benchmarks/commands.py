"""Times each command, page and Python call, on generated inputs that nothing was tuned on.

`small` uses 20 photos of 12 megapixels, each with 300 objects in 80 classes, of which 12 are
labelled. `offline` and `service` use many small pictures, and the model that `small` trains, so
run `small` first. The inputs stay in the given folder between runs.
"""

import argparse
import resource
import statistics
import subprocess
import time
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import psutil

from backend.store.learning import Served
from backend.workspace import Workspace
from scripts.benchmarks.crowds import (
    CLASSES,
    label_small_pictures,
    write_crowds,
    write_small_pictures,
)
from tests.e2e.harness import UBT, Assistant, wait_for

PHOTOS = 20
LABELLED = 12
DETECTED = 20
"""How many of the small pictures the network really runs on."""


def finished_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def used_by(assistant, *, children):
    """The CPU-seconds of the `ubt up` process, and perhaps of the worker and Label Studio."""
    if not assistant.process:
        return 0
    process = psutil.Process(assistant.process.pid)
    return sum(sum(p.cpu_times()[:2]) for p in [process, *process.children() * children])


def timed(name, call, clock=finished_children, repeats=1):
    """Print a table row with the mean CPU time by `clock`, and the median elapsed time."""
    cpu, elapsed = clock(), []
    for _ in range(repeats):
        started = time.perf_counter()
        result = call()
        elapsed.append(time.perf_counter() - started)
    cpu = (clock() - cpu) / repeats
    print(f"| {name} | {cpu:.3f} CPU-s | {statistics.median(elapsed):.3f} s |", flush=True)
    return result


def time_command(folder, line):
    command = [UBT, *line.split()]
    timed(
        f"`{line}`", partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
    )


def small_pictures(folder, count):
    if not (images := folder / str(count)).exists():
        images.mkdir()
        write_small_pictures(images, count)
    return images


def time_small(folder, _):
    if not (folder / "labels.json").exists():
        write_crowds(folder, PHOTOS, LABELLED)
    labels = "images --annotations labels.json"
    for line in (
        "--help",
        f"convert {labels} --out converted.json",
        f"fit {labels} --seconds 10 --out model",
        "predict model images --out boxes.json",
        f"evaluate model {labels} --out report.html",
        f"simulate {labels} --most 5 --no-pretrained",
        "export-model model.onnx --model model",
    ):
        time_command(folder, line)
    own = time.process_time
    api = timed("`import api`", lambda: import_module("ubt_core.api"), own)
    model = timed("`api.load`", lambda: api.load(folder / "model"), own)
    timed("`api.predict`", lambda: api.predict(model, folder / "images"), own)
    time_service(folder, folder / "images", "--annotations", folder / "labels.json")


def time_offline(folder, count):
    """Everything but the network, whose boxes on one picture stand in for those on all."""
    from ubt_core import api
    from ubt_core.data.images import inspect_image

    images, labels, own = small_pictures(folder, count), folder / "many.json", time.process_time
    label_small_pictures(folder / "labels.json", labels, count)
    time_command(folder, f"convert {count} --annotations many.json --out converted.json")
    time_command(folder, f"simulate {count} --annotations many.json --most 5 --no-pretrained")
    with TemporaryDirectory() as cache:
        model = api.Model.load(folder / "model", Path(cache))
        first, *others = (inspect_image(images, f"{n}.jpg") for n in range(DETECTED + 1))
        model.detect(first)
        for name in ("The network, on a new image", "The network, on a cached image"):
            found = map(model.detect, others)
            last = timed(name, partial(next, found), own, DETECTED)
    with (
        patch.object(api.Model, "detect", lambda *_: last),
        patch.object(api.Model, "ahead", lambda _, images: images),
    ):
        timed("`api.predict`, without the network", lambda: api.predict(model, images), own)
        timed("`api.evaluate`, likewise", lambda: api.evaluate(model, images, labels), own)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"Peak memory: {peak:.1f} GB, with {len(last):,} boxes on each image")


def time_large_service(folder, count):
    time_service(folder, small_pictures(folder, count))


def time_service(folder, images, *options):
    with TemporaryDirectory() as scratch:
        assistant = Assistant(Path(scratch, "workspace"))
        try:
            time_start(assistant, images, *options, "--model", folder / "model")
            time_calls(assistant)
            time_commands(assistant, Path(scratch, "dataset"))
        finally:
            assistant.stop()


def time_start(assistant, images, *options):
    """Training is paused, so that it takes no part in the later figures."""
    everything, count = partial(used_by, assistant, children=True), len(list(images.iterdir()))
    start = partial(assistant.start, "up", images, *options, "--no-pretrained")
    timed("`up`, until ready", start, everything)
    assistant.backend.post("/pause")
    for name, condition in (
        ("Then, until the first pre-fill", lambda: prefilled(assistant)),
        ("Then, until every image is a task", lambda: task_count(assistant) == count),
    ):
        timed(name, partial(wait_for, condition, 3600), everything)


def time_calls(assistant):
    task, web = prefilled(assistant), partial(used_by, assistant, children=False)
    calls = {
        "/health": None,
        "/setup": {"project": "1.1", "schema": "<View/>"},
        "/webhook": {"action": "TASKS_DELETED"},
        "/predict": {"tasks": [{"id": task}]},
        "/": None,
        f"/thumbnails/{task}": None,
    }
    for path, body in calls.items():
        call = partial(assistant.backend.request, "POST" if body else "GET", path, json=body)
        timed(f"`{path.rstrip('0123456789')}`", call, web, repeats=20).raise_for_status()
    everything = partial(used_by, assistant, children=True)
    served = timed("Label Studio's next task", assistant.next_task, everything, repeats=3)
    timed("A Submit", lambda: assistant.submit(served, [(CLASSES[0], 9, 9, 9, 9)]), everything)


def time_commands(assistant, dataset):
    for command in ("status", "token", "health", "doctor", "classes", "restore"):
        timed(f"`{command}`", partial(assistant.run, command))
    timed("`export`", lambda: assistant.run("export", dataset))
    timed("`train`", lambda: assistant.run("train"))
    timed("Stopping", assistant.stop, lambda: 0)
    for command in (
        ["status"],
        ["export", dataset],
        ["rollback", "--release"],
        ["rename", CLASSES[0], "red triangle", "--yes"],
        ["merge", CLASSES[1], "--into", CLASSES[2], "--yes"],
        ["drop", CLASSES[3], "--yes"],
    ):
        timed(f"`{command[0]}`, stopped", partial(assistant.run, *command))


def prefilled(assistant):
    """The id of a task that has a prediction."""
    with Workspace.open(assistant.workspace).store() as store:
        return next((task.id for task in store.tasks.head(store.get(Served).generation, 1)), None)


def task_count(assistant):
    with Workspace.open(assistant.workspace).store() as store:
        return store.tasks.counts().total()


def main():
    parts = {"small": time_small, "offline": time_offline, "service": time_large_service}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=20_000, help="how many small pictures")
    args = parser.parse_args()
    parts[args.part](args.folder.resolve(), args.images)


if __name__ == "__main__":
    main()
