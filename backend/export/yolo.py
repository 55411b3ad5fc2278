"""The export's YOLO files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from backend.export.contents import Contents, Entry
from ubt_core.data.formats.yolo import MODEL_LABELLED_KEY, yolo_text


def write_yolo_files(contents: Contents, folder: Path, keep_partial: bool) -> None:
    """Write YOLO labels.

    YOLO treats anything without a box as background, so images that were not checked for every
    class are left out unless `keep_partial`.
    """
    partial = [entry for entry in contents.entries if entry.unsearched]
    left_out = set() if keep_partial else {entry.task for entry in partial}
    for entry in contents.entries:
        if entry.task not in left_out:
            indices = np.searchsorted(list(contents.classes), entry.boxes.classes)
            for path in _label_paths(folder, entry.file_name):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(yolo_text(replace(entry.boxes, classes=indices)))
    listed: dict[str, list[Entry]] = {side: contents.on(side) for side in contents.sides}
    if unreviewed := [entry for entry in contents.entries if entry.model_labelled]:
        listed[MODEL_LABELLED_KEY] = unreviewed
    for key, entries in listed.items():
        lines = [f"./images/{x.file_name}\n" for x in entries if x.task not in left_out]
        (folder / f"{key}.txt").write_text("".join(lines), encoding="utf-8")
    lists = {key: f"{key}.txt" for key in listed}
    data = {**lists, "names": dict(enumerate(contents.classes.values()))}
    text = yaml.safe_dump(data, allow_unicode=True, sort_keys=False)
    (folder / "data.yaml").write_text(text, encoding="utf-8")
    if partial:
        numbers = sorted({number for entry in partial for number in entry.unsearched})
        outcome = (
            "The YOLO copy holds them, so a trainer takes any such object there for background."
            if keep_partial
            else "The YOLO files cannot mark that, so they leave those images out. Check them in "
            "Label Studio and press Update, or keep them with --partial-yolo."
        )
        contents.warnings.append(
            f"On {len(partial)} of the images, nobody looked for one or more of "
            f"{', '.join(contents.classes[number] for number in numbers)}. {outcome}"
        )


def _label_paths(folder: Path, file_name: str) -> set[Path]:
    """The path below `labels/`, and the one made by changing the last `images` to `labels`."""
    before, _, after = f"/images/{file_name}".rpartition("/images/")
    paths = folder / "labels" / file_name, folder / f".{before}/labels/{after}"
    return {path.with_suffix(".txt") for path in paths}
