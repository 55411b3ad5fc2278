"""The classes that an annotator could choose. An image is a negative example only for those.

Label Studio's editor reads the labelling interface once, when its page loads, and an annotation
does not say which interface that was. So a class counts only with evidence that the page had it.
"""

import re
from collections.abc import Collection

from backend.store.database import Store
from backend.store.facts import Link
from backend.store.schema import Schema
from backend.studio.annotations import Annotation, changed_at, opened_at, origins, was_revisited
from backend.studio.regions import read_regions, regions_of


def on_screen(
    store: Store, schema: Schema, annotation: Annotation, before: Annotation | None, reason: str
) -> set[int]:
    """The classes that the person surely saw when they pressed Submit or Update.

    Args:
        before: The annotation as they opened it, if they pressed Update.
        reason: Why the task was in the Review tab, which they saw beside the image.
    """
    interface_at = _newest_class_drawn(store, schema, annotation, before)
    if store.get(Link).image_folder:  # the embedded Label Studio reloads a page that is stale
        interface_at = max(interface_at, opened_at(annotation, before))
    return {
        number
        for number in schema.offered()
        if schema.classes[number].added_at <= interface_at
        or (before and _names(reason, schema.classes[number].name))
    }


def assumed(imported: Collection[int] | None, schema: Schema) -> set[int]:
    """For a label made outside the editor: its file's classes, or else the project's first ones."""
    if imported is not None:
        return set(imported)
    return {number for number, known in enumerate(schema.classes) if not known.added_at}


def _newest_class_drawn(
    store: Store, schema: Schema, annotation: Annotation, before: Annotation | None
) -> float:
    """When the newest class that this person has drawn was added.

    Their page is at least that new.
    """
    person = annotation.get("updated_by" if before else "completed_by")
    if person is None or (not before and was_revisited(annotation)):  # its author is in doubt
        return 0
    reading = read_regions(annotation, schema, (1, 1))
    earlier = {str(region.get("id")) for region in regions_of(before or {})}
    rows = zip(reading.regions, reading.boxes.classes, origins(reading, None), strict=True)
    drawn = [
        n for region, n, how in rows if how == "drawn" and str(region.get("id")) not in earlier
    ]
    if added_at := max((schema.classes[number].added_at for number in drawn), default=0):
        store.history.note_drawn(str(person), added_at, changed_at(annotation))
    return store.history.newest_class_drawn(str(person), by=changed_at(annotation))


def _names(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None
