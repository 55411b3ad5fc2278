"""One of the two processes of `test_distributed.py`. It notes what it did in `OUT/RANK.pt`."""

import sys
from pathlib import Path

import torch

from backend.cli import app
from ubt_core import api
from ubt_core.api.inputs import readable_images
from ubt_core.data.formats.coco import read_coco
from ubt_core.data.pool import Pool
from ubt_core.modeling.fast.detector import FastDetector
from ubt_core.progress import finish
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Length
from ubt_core.utils import distributed

fruit, out = map(Path, sys.argv[1:])
prepared, scored = [], []


def spy(owner, name, note):
    method = getattr(owner, name)

    def noting(*arguments, **options):
        result = method(*arguments, **options)
        note(*arguments, **options)
        return result

    setattr(owner, name, noting)


with api.joined():
    classes, examples = read_coco(fruit / "truth.json", readable_images(fruit / "images"))
    pool = Pool(classes, examples[:6], [e.image for e in examples[6:12]], examples[12:18])
    spy(FastDetector, "prepare", lambda _, image, labelled: prepared.append((image.name, labelled)))
    options = {"patches": 300}
    timed = api.fit(out / "few/images", out / "few/truth.json", seconds=1, detector_options=options)
    prepared.clear()

    learner = Learner(timed.detector, api.Recipe(burn_in_steps=100, full_pool=1))
    finish(learner.round(pool, Length(steps=130)))
    if api.is_leader():
        learner.save(out / "model")
    distributed.gathered(None)

    embedded = list(prepared)
    spy(api.Model, "detect", lambda _, image: scored.append(image.name))
    found = out / f"found-{distributed.rank()}.json"
    app(["predict", f"{out}/model", f"{fruit}/images", f"--out={found}"], standalone_mode=False)
    teachers = [model.network.state_dict() for model in (timed, learner.model)]
    notes = {"prepared": embedded, "scored": scored, "teachers": teachers}
    torch.save(notes, out / f"{distributed.rank()}.pt")
