from backend.monitoring.reporting import Reporter
from backend.store.facts import Setup
from backend.worker.driver import Worker
from backend.worker.opening import open_loop
from backend.workspace.versions import Versions
from tests.backend.worker.job import Job
from ubt_core.engine.events import Publish
from ubt_core.selection import selector
from ubt_core.selection.orders import Order
from ubt_core.training.learner import Learner
from ubt_core.training.recipe import Recipe


def test_the_stored_order_chooses_the_images(workspace, store, fruit, saved, cache, monkeypatch):
    workspace.features.symlink_to(cache)
    job = Job(workspace, store, fruit, Learner.continuing(saved, Recipe(), cache))
    Versions(workspace, store).start_from(saved)
    calls, diverse = [], selector.diverse
    monkeypatch.setattr(selector, "diverse", lambda *args: calls.append(args) or diverse(*args))
    for order, is_active in ((Order.RANDOM, False), (Order.COMBINED, True)):
        store.put(Setup(pretrained=None, order=order))
        loop, version = open_loop(workspace, store, job.studio, Reporter(store))
        job.worker = Worker(workspace, store, job.studio, Reporter(store), loop, version)
        job.work_until(Publish)
        assert bool(calls) == is_active
