"""Saves each round's model and its record, and follows the choice of which version is served."""

import logging
import time
from contextlib import suppress

from backend.monitoring.reporting import Reporter
from backend.store.database import Store
from backend.store.facts import Controls
from backend.store.learning import Round, Served
from backend.utils.wording import counted
from backend.workspace import Workspace
from backend.workspace.versions import Versions
from ubt_core.engine.events import RoundEnded
from ubt_core.engine.schedule import Schedule
from ubt_core.errors import UserError
from ubt_core.modeling.model import Model
from ubt_core.training.learner import Learner

log = logging.getLogger(__name__)


class Models:
    """`held` is served in place of the learner's model, and `version` numbers whichever is."""

    def __init__(
        self, workspace: Workspace, store: Store, reporter: Reporter, newest: int | None
    ) -> None:
        self._workspace, self._store, self._reporter = workspace, store, reporter
        self._versions = Versions(workspace, store)
        self.version = self._newest = newest
        self.held: Model | None = None
        if not newest and (former := store.get(Served).version):
            with suppress(UserError):  # until a newly chosen detector has a model of its own
                self._hold(former)

    def follow_choice(self) -> None:
        """Serve the version that people hold, else the newest."""
        chosen = self._store.get(Controls).held_version or self._newest
        if chosen and chosen == self._newest:
            self.version, self.held = chosen, None
        if not chosen or chosen == self._newest or (chosen == self.version and self.held):
            return
        try:
            self._hold(chosen)
        except UserError:
            self._versions.release()
            self._reporter.problem("models", f"Model {chosen} is damaged, and cannot be held.")
            self.follow_choice()

    def save(self, learner: Learner) -> None:
        number = self._versions.next_number()
        self._versions.save(number, learner.save)
        self._newest = number
        self._reporter.problem("models", None)

    def record(self, ended: RoundEnded, schedule: Schedule) -> None:
        refusal = ended.verdict.refusal
        number = self._newest if self._newest and not refusal else self._versions.next_number()
        self._store.add_round(
            Round(
                number=number,
                finished_at=time.time(),
                labels_seen=ended.labels_seen,
                labels_fingerprint=schedule.fingerprint or 0,
                seconds_on_these_labels=schedule.seconds,
                refusal=refusal,
                metrics=ended.metrics,
            )
        )
        outcome = f"was turned down: {refusal}" if refusal else "is ready"
        labels = counted(ended.labels_seen, "labelled image")
        log.info("Model %d, from %s, %s.", number, labels, outcome)

    def _hold(self, version: int) -> None:
        self.held = Model.load(self._versions.path(version), self._workspace.features)
        self.version = version
