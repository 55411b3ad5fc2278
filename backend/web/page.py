"""The status page and its buttons."""

import io
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from flask import Blueprint, abort, flash, redirect, render_template, request, send_file, url_for

from backend.labels.reading import read_task
from backend.monitoring.scores import LEANING
from backend.monitoring.status import Status, read_status
from backend.store.database import Store
from backend.store.facts import Controls
from backend.store.records import Task
from backend.utils.wording import ago, counted, duration, percent, tenths
from backend.web.charts import Chart, chart
from backend.workspace import Workspace, finishing
from backend.workspace.versions import Versions
from ubt_core.data.images import read_image
from ubt_core.errors import ImageError, UserError
from ubt_core.evaluation.audit import Quality
from ubt_core.evaluation.comparison import confusion_matrix, worst_images
from ubt_core.structures.boxes import Boxes
from ubt_core.utils.colours import colour

THUMBNAILS = 8
THUMBNAIL_SIDE = 400
CHART_ROUNDS = 40


class Thumbnail(NamedTuple):
    task: Task
    boxes: Boxes


def page(workspace: Workspace) -> Blueprint:
    routes = Blueprint("page", __name__)
    for helper in (ago, counted, duration, percent, tenths, colour):
        routes.add_app_template_filter(helper)

    @routes.get("/")
    def index() -> str:
        with workspace.store() as store:
            status = read_status(workspace, store)
            return render_template(
                "status.html",
                status=status,
                charts=_charts(store, status),
                queue=_queue(store, status),
                suspects=_suspects(store, status),
                leaning=LEANING,
                **_mistakes(status),
            )

    @routes.get("/thumbnails/<int:task_id>")
    def thumbnail(task_id: int) -> Any:
        with workspace.store() as store:
            task = store.tasks.get(task_id)
        if not task or not task.image:
            abort(404)
        try:
            picture = read_image(task.image.path, THUMBNAIL_SIDE)
        except ImageError:
            abort(404)
        picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
        return jpeg.getvalue(), {
            "Content-Type": "image/jpeg",
            "Cache-Control": "private, max-age=3600",
        }

    @routes.post("/train")
    def train() -> Any:
        workspace.requests.post("train")
        return _back("Asked for a round.")

    @routes.post("/<any(pause, resume):action>")
    def pause(action: str) -> Any:
        with workspace.store() as store, store.editing(Controls) as controls:
            controls.paused = action == "pause"
        return _back()

    @routes.post("/rollback")
    def rollback() -> Any:
        with workspace.store() as store:
            Versions(workspace, store).hold(None)
        return _back()

    @routes.post("/release")
    def release() -> Any:
        with workspace.store() as store:
            Versions(workspace, store).release()
        return _back()

    @routes.post("/finish")
    def finish() -> Any:
        with workspace.store() as store:
            finishing.ask_for_estimate(store, Quality(_share("precision"), _share("recall")))
        return _back()

    @routes.post("/finish/<int:number>/audit")
    def start_audit(number: int) -> Any:
        with workspace.store() as store:
            finishing.start_audit(store, number)
        return _back()

    @routes.post("/finish/cancel")
    def cancel_finishing() -> Any:
        with workspace.store() as store:
            finishing.cancel(store)
        return _back()

    @routes.post("/finish/undo")
    def undo_finishing() -> Any:
        with workspace.store() as store:
            return _back(f"Returned {counted(finishing.undo(store), 'image')} to the queue.")

    @routes.post("/export")
    def export() -> Any:
        """Export in another process, so that this one keeps answering quickly."""
        with tempfile.TemporaryDirectory(".partial", ".", workspace.root) as folder:
            archive = Path(folder, "dataset.zip")
            command = [sys.executable, "-P", "-m", "backend.cli", "export", str(archive)]
            command += ["--workspace", str(workspace.root)]
            command += ["--human-only"] if "human_only" in request.args else []
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                return _back(result.stderr.rpartition("Error: ")[2])
            return send_file(archive, as_attachment=True)  # stays open once the folder is gone

    @routes.errorhandler(UserError)
    def refused(error: UserError) -> Any:
        return _back(str(error))

    return routes


def _back(message: str | None = None) -> Any:
    if message:
        flash(message)
    return redirect(url_for("page.index"), 303)


def _share(field: str) -> float:
    """Read a form field in percent as a fraction."""
    value = request.form.get(field, type=float)
    if value is None or not 0 < value < 100:
        raise UserError(f"The {field} must be a percentage above 0 and below 100.")
    return round(value / 100, 6)


def _mistakes(status: Status) -> dict[str, Any]:
    """The confusion matrix and the worst images, of the labels that the scores come from."""
    if not (recent := status.recent):
        return {}
    worst = worst_images(recent.comparisons, THUMBNAILS)
    return {
        "matrix": confusion_matrix(recent.comparisons, len(status.schema.classes)),
        "worst": [(recent.labels[place], recent.comparisons[place]) for place in worst],
    }


def _charts(store: Store, status: Status) -> dict[str, Chart | None]:
    aided = [(end, effort) for end, effort, held_out in status.efforts if not held_out]
    unaided = [(end, effort) for end, effort, held_out in status.efforts if held_out]
    validated = store.overview.validated_rounds(1 + status.workload.labelled // CHART_ROUNDS)
    rounds = [(each.labels_seen, each.metrics) for each in validated if each.metrics]
    saved = {
        "Standard": [(end, _in_percent(e.edits_saved)) for end, e in aided],
        "Strict": [(end, _in_percent(e.strict_edits_saved)) for end, e in aided],
    }
    seconds = {
        "Pre-filled": [(end, effort.seconds_per_box) for end, effort in aided],
        "No pre-fill": [(end, effort.seconds_per_box) for end, effort in unaided],
    }
    quality = {
        "AP50": [(labels, metrics.ap50) for labels, metrics in rounds],
        "AP": [(labels, metrics.ap) for labels, metrics in rounds],
    }
    return {"saved": chart(saved), "seconds": chart(seconds), "quality": chart(quality)}


def _in_percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def _queue(store: Store, status: Status) -> list[Thumbnail]:
    if status.finishing.latest and status.finishing.audit_left:
        audit = map(store.tasks.get, store.finishing.audit_waiting(status.finishing.latest))
        shown = islice((task for task in audit if task and task.image), THUMBNAILS)
        return [Thumbnail(task, Boxes.empty()) for task in shown]
    tasks = store.tasks.head(status.served.generation, THUMBNAILS)
    prefills = [(task, store.prefills.latest(task.id)) for task in tasks if task.image]
    return [
        Thumbnail(task, status.schema.live_boxes(prefill.shown))
        for task, prefill in prefills
        if prefill
    ]


def _suspects(store: Store, status: Status) -> list[Thumbnail]:
    labels = (read_task(task, status.schema) for task in store.tasks.in_review()[:THUMBNAILS])
    return [Thumbnail(label.task, label.reading.boxes) for label in labels if label]
