"""How quickly a running service answers and learns, with a simulated annotator.

DATASET is a folder with images/ and train.json. Run it from the checkout, with `python -m`.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from backend.workspace import Workspace
from tests.e2e.harness import Assistant, file_name, true_boxes

CALLS = {
    "/health": None,
    "/setup": {"project": "1.1", "schema": "<View/>"},
    "/webhook": {"action": "PROJECT_UPDATED"},
}


def build_pool(dataset, folder, count):
    """`count` different files: the set's images, repeated with a few bytes after their end."""
    truth = true_boxes(dataset / "train.json")
    names, boxes = sorted(truth), {}
    for number in range(count):
        name = names[number % len(names)]
        content = (dataset / "images" / name).read_bytes() + str(number).encode()
        (folder / f"{number}.jpg").write_bytes(content)
        boxes[f"{number}.jpg"] = truth[name]
    return boxes


def latencies_while_training(assistant, samples=300):
    seconds = {path: [] for path in CALLS}
    while len(seconds["/health"]) < samples:
        assistant.run("train")
        while len(seconds["/health"]) < samples and is_training(assistant):
            for path, body in list(CALLS.items()) * 10:
                started = time.perf_counter()
                reply = assistant.backend.request("POST" if body else "GET", path, json=body)
                seconds[path].append(time.perf_counter() - started)
                reply.raise_for_status()
                time.sleep(0.02)
    return seconds


def is_training(assistant):
    return assistant.status()["activity"]["stage"] == "Training"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--submits", type=int, default=16)
    parser.add_argument("--pace", type=float, default=10, help="seconds an image")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        (images := Path(scratch, "images")).mkdir()
        truth = build_pool(args.dataset, images, args.images)
        classes = json.loads((args.dataset / "train.json").read_text())["categories"]
        assistant, started = Assistant(Path(scratch, "workspace")), time.time()
        try:
            assistant.start("up", images, "--labels", ",".join(c["name"] for c in classes))
            print(f"Ready to label {args.images} images after {time.time() - started:.0f} s")
            report_learning(assistant, truth, args.submits, args.pace)
            for path, seconds in latencies_while_training(assistant).items():
                median, p99 = (1000 * statistics.quantiles(seconds, n=100)[i] for i in (49, 98))
                print(
                    f"{path} while training: median {median:.1f} ms, 99th percentile {p99:.1f} ms"
                )
            for child in psutil.Process(assistant.process.pid).children():
                if "backend.worker" in child.cmdline():
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    print("Worker's peak memory:", status.split("VmHWM:")[1].split()[0], "kB")
        finally:
            assistant.stop()


def report_learning(assistant, truth, submits, pace):
    started, submitted, learned, first_boxes = time.time(), [], {}, None

    def watch(seconds):
        until = time.time() + seconds
        while time.time() < until:
            time.sleep(min(2, max(until - time.time(), 0)))
            last = store.last_round()
            for count in range(1, 1 + (last.labels_seen if last else 0)):
                learned.setdefault(count, last.finished_at)

    with Workspace.open(assistant.workspace).store() as store:
        for number in range(1, submits + 1):
            task = assistant.next_task()
            if not first_boxes and any(p["result"] for p in task["predictions"]):
                first_boxes = f"image {number}, {time.time() - started:.0f} s into the job"
            watch(pace)
            assistant.submit(task, truth[file_name(task)], lead_time=pace)
            submitted.append(time.time())
        while submits not in learned:
            watch(2)
    waits = [learned[count] - moment for count, moment in enumerate(submitted, 1) if count >= 10]
    print(f"First pre-filled boxes: {first_boxes}")
    print(
        f"From the tenth Submit on, a model that has seen it follows after "
        f"{statistics.median(waits):.0f} s (median), {max(waits):.0f} s at most"
    )


if __name__ == "__main__":
    main()
