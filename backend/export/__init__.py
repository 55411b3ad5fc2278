"""Exporting the dataset. An export is written completely or not at all."""

import json
import tempfile
import zipfile
from pathlib import Path

from backend.export.card import data_card
from backend.export.coco import write_coco_files
from backend.export.contents import Contents, Options, gather
from backend.export.images import copy_images
from backend.export.split import chosen_shares, split
from backend.export.yolo import write_yolo_files
from backend.workspace import Workspace
from ubt_core.data.images import file_digest
from ubt_core.errors import UserError
from ubt_core.progress import Progress, silent, stage, tracked
from ubt_core.utils.files import OUTPUT_MARKER, require_replaceable, staged


def export(
    workspace: Workspace, out: Path, options: Options | None = None, progress: Progress = silent
) -> Contents:
    """Write a folder, or an archive if `out` ends in .zip. Only an earlier export is replaced."""
    options = options or Options()
    if out.suffix.lower() != ".zip":
        marker = out / OUTPUT_MARKER
        ours = json.loads(marker.read_text() or "[]") if marker.is_file() else []
        require_replaceable(out, {OUTPUT_MARKER, *ours})
        with staged(out) as draft:
            return _write(workspace, draft, options, progress)
    if out.exists():
        raise UserError(f"{out} exists already. Name a new file.")
    with staged(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent, prefix=".") as folder:
        written = _write(workspace, Path(folder), options, progress)
        with zipfile.ZipFile(draft, "w") as archive:
            for name in tracked(_files_in(Path(folder)), "Packing", progress):
                archive.write(Path(folder, name), name)
    return written


def _write(workspace: Workspace, folder: Path, options: Options, progress: Progress) -> Contents:
    with workspace.store() as store:
        shares = chosen_shares(store, options)
        with stage("Reading labels", progress):
            contents = gather(store, options.human_only)
        copy_images(contents, folder / "images", progress)
        if not contents.entries:
            faults = ["{}: {}".format(*fault) for fault in contents.faults[:1]]
            cause = faults[0] if faults else "no image is submitted yet"
            raise UserError(f"There is nothing to export ({cause}).")
        with stage("Writing labels", progress):
            split(store, contents, shares, options.resplit)
            write_coco_files(contents, folder / "annotations")
            write_yolo_files(contents, folder, options.partial_yolo)
        (folder / "README.md").write_text(data_card(store, contents), encoding="utf-8")
    names = _files_in(folder)
    sums = [
        f"{file_digest(folder / name)}  {name}\n" for name in tracked(names, "Checksums", progress)
    ]
    (folder / "SHA256SUMS").write_text("".join(sums), encoding="utf-8")
    (folder / OUTPUT_MARKER).write_text(json.dumps([*names, "SHA256SUMS"]))
    return contents


def _files_in(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )
