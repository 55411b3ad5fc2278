"""The worker's part in `ubt finish`: predictions, the plan, and the audit's verdict."""

import logging
import time
from collections.abc import Callable

from backend.labels.reading import read_task
from backend.monitoring.scores import live_prediction, recent_labels
from backend.store.database import Store
from backend.store.finishing import AuditImage, Run
from backend.store.learning import Served
from backend.store.schema import Schema
from backend.studio.client import Studio
from backend.studio.downloads import with_image
from backend.studio.finishing import publish_some
from backend.workspace import Workspace
from ubt_core.errors import ImageError
from ubt_core.evaluation.audit import draw_sample, judge
from ubt_core.evaluation.audit_plan import Plan, Prediction, plan_audit
from ubt_core.structures.image_file import ImageFile
from ubt_core.structures.targets import Targets

Predict = Callable[[ImageFile], Prediction]

STEP_SECONDS = 1.0
MOST_IMAGES_A_STEP = 100

log = logging.getLogger(__name__)


class Finisher:
    def __init__(self, workspace: Workspace, store: Store, studio: Studio) -> None:
        self._workspace, self._store, self._studio = workspace, store, studio

    def step(self, predict: Predict | None) -> bool:
        """Do about a second of the work, and return whether there was any to do."""
        store = self._store
        run = store.finishing.latest()
        if not run:
            return False
        published = publish_some(store, self._studio)
        if run.stage == "estimating" and predict:
            if task_ids := store.predictions.outdated(run.predicted_through, MOST_IMAGES_A_STEP):
                self._predict(run, task_ids, predict)
            else:
                self._plan(run)
            return True
        if run.stage == "auditing" and not store.finishing.audit_waiting(run):
            self._judge(run)
            return True
        return published

    def _predict(self, run: Run, task_ids: list[int], predict: Predict) -> None:
        """Predict on some open tasks.

        The model may change meanwhile, which is safe because the audit judges the boxes and not the
        model.
        """
        store, until = self._store, time.monotonic() + STEP_SECONDS
        for task_id in task_ids:
            task = store.tasks.get(task_id)
            if task and (image := with_image(task, self._workspace, store, self._studio).image):
                try:
                    store.predictions.put(task_id, predict(image))
                except ImageError as error:
                    log.warning("Left out %s", error)
                    store.images.mark_broken(error.path, error.reason)
            if time.monotonic() > until:
                break
        with store.transaction():
            if store.finishing.latest() == run:
                store.finishing.put(run.model_copy(update={"predicted_through": task_id}))

    def _plan(self, run: Run) -> None:
        store, schema = self._store, self._store.get(Schema)
        history = [(each.prediction, each.example.targets) for each in recent_labels(store, schema)]
        predictions = store.predictions.of_free_tasks()
        remaining = {id_: live_prediction(each, schema) for id_, each in predictions.items()}
        plan = plan_audit(history, remaining, run.wanted, self._attempt())
        with store.transaction():
            if store.finishing.latest() != run:  # it was cancelled meanwhile
                return
            run.classes, run.version = list(schema.offered()), store.get(Served).version
            run.remaining, run.reason = len(remaining), plan.advice
            run.unopened, run.audit_size = plan.unopened, plan.audit_size
            run.threshold, run.planned_at = plan.threshold, time.time()
            run.stage = "refused" if not plan.boxes else "auditing" if run.approved else "estimated"
            if run.stage == "auditing":
                self._withhold(run, plan)
            store.finishing.put(run)

    def _withhold(self, run: Run, plan: Plan[int]) -> None:
        """Withhold the plan's tasks and draw the audit, except tasks labelled during planning."""
        free = self._store.predictions.free_tasks()
        boxes = {task_id: each for task_id, each in plan.boxes.items() if task_id in free}
        run.audit_size = min(plan.audit_size, len(boxes))
        run.unopened = len(boxes) - run.audit_size
        self._store.finishing.withhold(run, boxes, set(draw_sample(list(boxes), run.audit_size)))
        self._store.note_change()

    def _judge(self, run: Run) -> None:
        store, finishing = self._store, self._store.finishing
        with store.transaction():
            if finishing.latest() != run:
                return
            schema = store.get(Schema)
            audited = [
                (schema.live_boxes(image.boxes), self._label(image, schema))
                for image in finishing.audit(run)
            ]
            finishing.release_audit(run)
            run.unopened = finishing.withheld_count(run)
            run.verdict = judge(audited, run.unopened, run.wanted, self._attempt())
            run.audited, run.judged_at = len(audited), time.time()
            if run.verdict.accepted:
                run.stage = "accepted"
                finishing.accept(run)
            else:
                run.stage, run.reason = "refused", run.verdict.summary
                finishing.release(run)
            finishing.put(run)
            store.note_change()
        log.info(run.verdict.summary)

    def _label(self, image: AuditImage, schema: Schema) -> Targets | None:
        """A person's label for an audit image, or None if there is none or the file has changed."""
        task = self._store.tasks.get(image.task)
        label = read_task(task, schema) if task else None
        same = label is not None and label.example.image.digest == image.digest
        return label.example.targets if label and same else None

    def _attempt(self) -> int:
        """The number of this attempt.

        A cancelled audit counts once it has a label, as that label may be why it was cancelled.
        """
        return 1 + sum(run.audited > 0 for run in self._store.finishing.runs())
