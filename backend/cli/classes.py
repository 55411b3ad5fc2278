"""Commands that list and change the project's classes."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Abort, Argument, Option, Typer, confirm

from backend.cli.options import DEFAULT_WORKSPACE, WorkspaceFolder
from backend.utils.errors import MENDABLE
from backend.utils.wording import counted
from ubt_core.errors import UserError, describe

if TYPE_CHECKING:
    from backend.store.database import Store
    from backend.store.schema import Schema
    from backend.workspace import Workspace

commands = Typer()

Names = Annotated[list[str], Argument(metavar="CLASS...")]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask first.")]


@commands.command()
def classes(
    undo: Annotated[bool, Option("--undo", help="Undo the last rename, merge or drop.")] = False,
    yes: Yes = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """List the classes, or undo the last change to them."""
    from backend.labels.class_changes import last_change, undone
    from backend.store.schema import ClassHistory, Schema
    from backend.workspace import Workspace

    with Workspace.open(workspace).store() as store:
        if undo:
            change = last_change(store)
            print(f"This undoes `ubt {change.command}`.")
            return _change(workspace, lambda schema: undone(schema, change), None, yes)
        schema = store.get(Schema)
        counts = _box_counts(store, schema)
        for number, name in schema.live_classes().items():
            parts = [n for n, live in enumerate(schema.live_numbers()) if live == number]
            print(f"{number + 1:>3}  {name}: {_extent(counts, parts)}")
        if changes := store.get(ClassHistory).changes:
            print(f"--undo would undo `ubt {changes[-1].command}`.")


@commands.command()
def rename(
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
    yes: Yes = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Rename a class.

    The class keeps its id and its boxes, and the model keeps what it has learned.
    """
    from backend.labels.class_changes import renamed

    _change(workspace, lambda schema: renamed(schema, old, new), ["rename", old, new], yes)


@commands.command()
def merge(
    names: Names,
    into: Annotated[str, Option(metavar="CLASS", help="The class that stays, and keeps its id.")],
    yes: Yes = False,
    workspace: WorkspaceFolder = DEFAULT_WORKSPACE,
) -> None:
    """Merge one or more classes into another."""
    from backend.labels.class_changes import merged

    command = ["merge", *names, "--into", into]
    _change(workspace, lambda schema: merged(schema, names, into, time.time()), command, yes)


@commands.command()
def drop(names: Names, yes: Yes = False, workspace: WorkspaceFolder = DEFAULT_WORKSPACE) -> None:
    """Remove classes from labelling, training and exports."""
    from backend.labels.class_changes import dropped

    _change(workspace, lambda schema: dropped(schema, names), ["drop", *names], yes)


def _change(
    folder: Path, edit: "Callable[[Schema], Schema]", command: list[str] | None, yes: bool
) -> None:
    """Describe the change to the classes, ask for confirmation, and apply it."""
    from backend.labels.class_changes import apply_change
    from backend.store.schema import Schema
    from backend.workspace import Workspace

    workspace = Workspace.open(folder)
    _sync(workspace)
    with workspace.store() as store:
        before = store.get(Schema)
        after = edit(before)
        print(*_effects(before, after, _box_counts(store, before)), sep="\n")
        print("This changes the labelling screen, the model and exports, but no annotation.")
        if not yes and not _agreed():
            raise UserError("Nothing was changed. Answer y, or give --yes, to go ahead.")
        apply_change(store, before, edit(before), shlex.join(command) if command else None)
        _sync(workspace)
        print("Done. `ubt classes --undo` takes it back." if command else "Undone.")
        if store.get(Schema).interface_is_stale:
            print("The labelling screen changes at the next sync with Label Studio.")
        else:
            print("Annotators see it once they reload the labelling screen.")


def _agreed() -> bool:
    try:
        return confirm("Go ahead?")
    except Abort:
        return False


def _effects(before: "Schema", after: "Schema", counts: list[Counter[int]]) -> list[str]:
    """One sentence for each class that the change renames, merges, drops or brings back."""
    effects, was, will_be = [], before.live_numbers(), after.live_numbers()
    for old, new in dict.fromkeys(zip(was, will_be, strict=True)):
        parts = [n for n in range(len(was)) if (was[n], will_be[n]) == (old, new)]
        extent = _extent(counts, parts)
        if new is None:
            if old is not None:
                effects.append(f"{before.class_names[old]} is dropped, with its {extent}.")
            continue
        name, id_ = after.class_names[new], f"(id {new + 1})"
        if old is None:
            effects.append(f"{name} {id_} comes back, with its {extent}.")
        elif was[new] != new:
            effects.append(
                f"{name} {id_} comes back, with its {extent}. Boxes drawn since the merge stay "
                f"{after.class_names[old]}."
            )
        elif old != new:
            merged = f"{before.class_names[old]} (id {old + 1})"
            effects.append(f"{merged} is merged into {name} {id_}, with its {extent}.")
        elif name != before.class_names[old]:
            effects.append(f"{before.class_names[old]} {id_} becomes {name}, with its {extent}.")
    return effects


def _box_counts(store: "Store", schema: "Schema") -> list[Counter[int]]:
    """For each labelled image, its boxes by the class that they were drawn as."""
    from backend.studio.regions import read_regions

    as_drawn = schema.model_copy(deep=True)
    for known in as_drawn.classes:
        known.merged_into, known.dropped = None, False
    tasks = store.tasks.in_state("labelled")
    readings = (read_regions(task.annotation or {}, as_drawn, (1, 1)) for task in tasks)
    return [Counter([*x.boxes.classes.tolist(), *x.crowds.classes.tolist()]) for x in readings]


def _extent(counts: list[Counter[int]], numbers: Collection[int]) -> str:
    by_image = [total for count in counts if (total := sum(count[n] for n in numbers))]
    return f"{counted(sum(by_image), 'box', 'boxes')} on {counted(len(by_image), 'image')}"


def _sync(workspace: "Workspace") -> None:
    """Sync if Label Studio is reachable. The embedded one runs only while the assistant does."""
    from backend.store.facts import Link

    with workspace.store() as store:
        if store.get(Link).image_folder and not workspace.is_running:
            return
    from backend.studio.client import Studio
    from backend.studio.sync import sync

    try:
        sync(workspace, Studio.of(workspace))
    except MENDABLE as error:
        print(describe(error))
