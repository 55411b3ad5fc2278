"""Which boxes a task is offered: the served model's, or a pretrained detector's."""

from collections.abc import Mapping

from ubt_core.engine.events import Offer
from ubt_core.engine.fallback import PretrainedFallback
from ubt_core.engine.project import Project
from ubt_core.evaluation.audit_plan import Prediction
from ubt_core.modeling.model import Model
from ubt_core.selection.predictions import Predictions
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.image_file import ImageFile


class Serving:
    def __init__(self) -> None:
        self.predictions = Predictions()
        self.fallback: PretrainedFallback | None = None
        self._fallback_classes: list[int] = []
        self._rivalled: dict[int, Boxes] = {}  # the teacher's boxes, where the fallback had a say

    @property
    def has_boxes(self) -> bool:
        return bool(self.predictions.model or self.fallback)

    def use(self, model: Model | None, shown_as: Mapping[int, int] | None) -> bool:
        """Returns whether the boxes on offer have changed."""
        classes = self.fallback.classes if self.fallback else []
        changed, self._fallback_classes = classes != self._fallback_classes, classes
        if not classes:
            self.fallback = None
        if model is self.predictions.model and shown_as == self.predictions.shown_as:
            return changed
        self.predictions = Predictions(model, shown_as)
        return True

    def follow(self, project: Project) -> None:
        """Set the fallback against the teacher on each task that has since been labelled."""
        for label in project.labels if self.fallback else ():
            if self.fallback and (teacher := self._rivalled.pop(label.task, None)) is not None:
                self.fallback.compare(label.example, teacher)

    def offer(
        self, task: int, image: ImageFile, priority: float, held_out: bool, show_teacher: bool
    ) -> Offer:
        if not self.has_boxes:
            return Offer(task, priority, None, held_out)
        shown, hidden = self.predictions.split(image)
        model = self.predictions.model
        capped = model and hidden.above(model.threshold)
        if not show_teacher:
            shown, hidden = Boxes.empty(), Boxes.join([shown, hidden])
        if self.fallback:
            self._rivalled[task], shown = shown, self.fallback.offer(image, shown)
        return Offer(task, priority, Prediction(shown, hidden), held_out, bool(capped))
