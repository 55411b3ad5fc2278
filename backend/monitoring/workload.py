"""How many images are done, and what still needs a person."""

from dataclasses import dataclass

from backend.store.database import Store
from backend.store.facts import SyncMark
from backend.store.schema import Schema
from backend.utils.wording import counted


@dataclass(frozen=True)
class Workload:
    """Task counts. Each task is in exactly one of the first five.

    Attributes:
        open: Those that people have yet to label.
        unreviewed: Those whose only annotation is one that Label Studio copied from a prediction.
        arriving: Images that are in the folder or in Label Studio, and not yet counted as tasks.
        loose_ends: Sentences on the images that need a person but are not in the queue.
    """

    labelled: int
    model_labelled: int
    open: int
    skipped: int
    unreviewed: int
    arriving: int
    loose_ends: list[str]

    @property
    def tasks(self) -> dict[str, int]:
        states = "labelled", "model_labelled", "open", "skipped", "unreviewed"
        return {state: getattr(self, state) for state in states}

    @property
    def total(self) -> int:
        return sum(self.tasks.values()) + self.arriving

    @property
    def in_queue(self) -> int:
        return self.open + self.arriving

    @property
    def is_done(self) -> bool:
        return self.total > 0 and not self.in_queue and not self.loose_ends


def read_workload(store: Store, schema: Schema) -> Workload:
    counts, overview = store.tasks.counts(), store.overview
    runs = store.finishing.accepted_runs()
    taken = [store.finishing.withheld_count(run) for run in runs]
    model_labelled = sum(taken)
    outdated = sum(
        count
        for run, count in zip(runs, taken, strict=True)
        if schema.unsearched(run.classes, run.began_at)
    )
    copied = sum(overview.unreviewed_in_run(run.number) for run in runs)
    open_, unreviewed = counts["open"] - (model_labelled - copied), counts["unreviewed"] - copied
    unsynced = max(store.get(SyncMark).studio_task_count - counts.total(), 0)
    unreadable = overview.with_unreadable_image() + overview.files_without_task(readable=False)
    loose_ends = {
        "Skipped: {}. Label or delete them in Label Studio.": counts["skipped"],
        "Annotated in bulk from predictions: {}. Open them and press Update.": unreviewed,
        "Model-labelled before a class was added: {}. Undo, and finish again.": outdated,
        "Unreadable: {}. Fix or remove the files.": unreadable,
        "Replaced since they were labelled: {}. Check them and press Update.": (
            0 if open_ else len(store.tasks.replaced())  # the Review tab lists them meanwhile
        ),
    }
    return Workload(
        labelled=counts["labelled"],
        model_labelled=model_labelled,
        open=open_,
        skipped=counts["skipped"],
        unreviewed=unreviewed,
        arriving=unsynced + overview.files_without_task(readable=True),
        loose_ends=[text.format(counted(n, "image")) for text, n in loose_ends.items() if n],
    )
