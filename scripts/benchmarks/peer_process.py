"""Reads job.json in the working folder, runs Ultralytics on it, and writes answer.json."""

import json
import time
from pathlib import Path

import torch
import ultralytics.data.utils
from ultralytics import YOLO

SIZE = 608

ultralytics.data.utils.check_font = lambda font: None  # it would download one, for plots
job = json.loads(Path("job.json").read_text())
model, batches = YOLO(job["model"]), []
model.add_callback("on_train_batch_end", lambda trainer: batches.append(time.process_time()))
settings = {"batch": 4, "nbs": 4, "optimizer": "AdamW", "lr0": 0.002, "warmup_bias_lr": 0.0}
model.train(
    data="data.yaml",
    imgsz=SIZE,
    **{"time": job["seconds"] / 3600} if job["seconds"] else {"epochs": 5},
    seed=job["seed"],
    device="cpu",
    pretrained=job["model"].endswith(".pt"),
    val=False,
    plots=False,
    amp=False,
    project="runs",
    **settings,
)
gaps = torch.tensor(batches, dtype=torch.float64).diff()


def predict(path, least_score):
    boxes = model.predict(path, imgsz=SIZE, conf=least_score, verbose=False)[0].boxes
    return boxes.xyxyn.tolist(), boxes.cls.tolist(), boxes.conf.tolist()


found = [predict(path, 0.001) for path in job["test"]]
torch.set_num_threads(1)
started = time.process_time()
for path in job["test"]:
    predict(path, 0.25)
predicting = (time.process_time() - started) / len(job["test"])
training = gaps.median().item() / settings["batch"]
answer = {"found": found, "training": training, "predicting": predicting}
Path("answer.json").write_text(json.dumps(answer))
