"""Renaming, merging and dropping classes, and undoing that. No annotation is rewritten."""

from collections.abc import Sequence

from backend.store.database import Store
from backend.store.schema import ClassChange, ClassHistory, Schema
from backend.studio.interface import new_config
from ubt_core.errors import UserError


def live_number(schema: Schema, name: str) -> int:
    numbers = {name: number for number, name in schema.live_classes().items()}
    if name not in numbers:
        raise UserError(f"There is no class {name}. The classes are: {', '.join(numbers)}.")
    return numbers[name]


def renamed(schema: Schema, old: str, new: str) -> Schema:
    """Rename a class. If a class is called `new` already, it is merged into `old`."""
    number, new = live_number(schema, old), new.strip()
    if new in ("", old):
        raise UserError(f"Give {old} a new name.")
    new_config([new])  # refuses a name that Label Studio cannot show
    if new in schema.live_classes().values():
        schema = merged(schema, [new], old, now=0)
    live_numbers = schema.live_numbers()
    for label in schema.labels:
        if new == label.spelling and live_numbers[label.number] != number:
            raise UserError(
                f"Label Studio stores the boxes of another class as {new}. Choose another name."
            )
    schema = schema.model_copy(deep=True)
    for known in schema.classes:
        known.former_names = [name for name in known.former_names if name != new]
    schema.classes[number].rename(new)
    return schema


def merged(schema: Schema, names: Sequence[str], into: str, now: float) -> Schema:
    """Merge classes into `into`, which keeps its number.

    If it has no button, it takes over theirs.
    """
    numbers, survivor = {live_number(schema, name) for name in names}, live_number(schema, into)
    if survivor in numbers:
        raise UserError(f"{into} cannot be merged into itself. Name it only after --into.")
    needs_button, schema = survivor not in schema.offered(), schema.model_copy(deep=True)
    for number in numbers:
        schema.classes[number].merged_into, schema.classes[number].merged_at = survivor, now
    for label in schema.labels:
        if needs_button and label.number in numbers:
            label.number = survivor
    return schema


def dropped(schema: Schema, names: Sequence[str]) -> Schema:
    numbers, schema = {live_number(schema, name) for name in names}, schema.model_copy(deep=True)
    for number in numbers:
        schema.classes[number].dropped = True
    if not schema.offered():
        raise UserError("Annotators would have no class left. Add another one first.")
    return schema


def undone(schema: Schema, change: ClassChange) -> Schema:
    """The classes as they were before the change, and any that were added since."""
    schema = schema.model_copy(deep=True)
    for known, before in zip(schema.classes, change.before.classes, strict=False):
        known.rename(before.name)
        known.former_names = list(dict.fromkeys([*known.former_names, *before.former_names]))
        known.merged_into, known.dropped = before.merged_into, before.dropped
    numbers = {label.spelling: label.number for label in change.before.labels}
    for label in schema.labels:
        label.number = numbers.get(label.spelling, label.number)
    return schema


def last_change(store: Store) -> ClassChange:
    if not (changes := store.get(ClassHistory).changes):
        raise UserError("No class has been renamed, merged or dropped, so nothing can be undone.")
    return changes[-1]


def apply_change(store: Store, before: Schema, after: Schema, command: str | None) -> None:
    """Store a change, or without a `command` undo the last one. The next sync publishes it."""
    with store.editing(ClassHistory) as history:
        if store.get(Schema).classes != before.classes:
            raise UserError("The classes have changed meanwhile. Run the command again.")
        if command:
            history.changes.append(ClassChange(command=command, before=before))
        else:
            history.changes.pop()
        store.put(after.model_copy(update={"interface_is_stale": True}))
        store.note_change()
