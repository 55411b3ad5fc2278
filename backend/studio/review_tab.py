"""The "Review" tab of Label Studio's Data Manager: tasks whose data carries a reason."""

from collections.abc import Mapping

from filelock import FileLock

from backend.store.database import Store
from backend.store.facts import Fact
from backend.store.schema import Schema
from backend.studio.client import Json, Studio

TITLE = "Review"
REASON_KEY = "ubt_review"
HAS_REASON = {
    "filter": f"filter:tasks:data.{REASON_KEY}",
    "operator": "contains",
    "type": "String",
    "value": " ",
}
FILTERS = {"conjunction": "and", "items": [HAS_REASON]}


class ReviewTab(Fact):
    """Label Studio's id for the tab, by which it is known whatever people change in it."""

    tab: int | None = None


def reason_in(task: Json) -> str | None:
    return str(task["data"].get(REASON_KEY) or "") or None


def show_for_review(store: Store, studio: Studio, reasons: Mapping[int, str]) -> None:
    """Make the tab list exactly these tasks. No annotation is touched."""
    listed = {task.id: task.review for task in store.tasks.in_review()}
    for task_id in listed.keys() | reasons.keys():
        if (reason := reasons.get(task_id)) != listed.get(task_id):
            studio.set_data(REASON_KEY, {task_id: reason})
            store.tasks.set_review(task_id, reason)
    if reasons and not listed:
        keep_tab(store, studio)


def keep_tab(store: Store, studio: Studio) -> bool:
    """While any task is listed, add the tab or mend its filter. Returns whether it had to."""
    if not store.tasks.in_review():
        return False
    with FileLock(store.folder / "review-tab.lock"):
        tabs = studio.tabs()
        if (ours := _our_tab(store, tabs)) is None:
            _add_tab(store, studio, not tabs)
            return True
        store.put(ReviewTab(tab=ours))
        if is_changed := _filters(tabs[ours]) != [HAS_REASON]:
            studio.update_tab(ours, tabs[ours] | {"filters": FILTERS})
        return is_changed


def remove_tab(store: Store, studio: Studio) -> None:
    show_for_review(store, studio, {})
    if (ours := _our_tab(store, studio.tabs())) is not None:
        studio.delete_tab(ours)
    store.put(ReviewTab())


def _our_tab(store: Store, tabs: Mapping[int, Json]) -> int | None:
    """Our tab's id. If none is stored, the tab is found by its title and filter."""
    if (known := store.get(ReviewTab).tab) in tabs:
        return known
    titled = (id_ for id_, tab in tabs.items() if tab.get("title") == TITLE)
    return next((id_ for id_ in titled if HAS_REASON in _filters(tabs[id_])), None)


def _filters(tab: Json) -> list[Json]:
    items = (tab.get("filters") or {}).get("items") or []
    return [{key: item.get(key) for key in HAS_REASON} for item in items]


def _add_tab(store: Store, studio: Studio, is_first: bool) -> None:
    image_key = store.get(Schema).data_key
    clutter = "inner_id completed_at cancelled_annotations total_annotations total_predictions "
    clutter += "annotations_results annotations_ids predictions_score predictions_model_versions "
    clutter += "predictions_results file_upload storage_filename created_at updated_at updated_by "
    clutter += "avg_lead_time draft_exists"
    hidden = [f"tasks:{column}" for column in clutter.split()]
    # Beside an open task there is room for the reason alone.
    beside_a_task = [*hidden, "tasks:id", "tasks:annotators", f"tasks:data.{image_key}"]
    tab = {
        "title": TITLE,
        "filters": FILTERS,
        "hiddenColumns": {"explore": hidden, "labeling": beside_a_task},
        "columnsWidth": {f"tasks:data.{REASON_KEY}": 420},
    }
    if is_first:  # or ours would be the only tab, and the one that opens
        studio.add_tab({"title": "Default"})
    store.put(ReviewTab(tab=studio.add_tab(tab)))
