"""Ways to break a worker on purpose, which show that the checker can object."""

import msgspec

from liteq._store.sql import children, gates, waits, workers
from liteq._worker.cut_off import CutOffWatch
from tests.campaign import work


def ignore_tokens():
    """Every outcome is stored under whatever token its job has now."""
    database = type(work.jobs._core.store.database)
    finish_and_claim = database.finish_and_claim

    def current_tokens(tx, ids):
        return dict(tx.run("SELECT id, token FROM liteq_jobs WHERE id IN (?*)", ids))

    def careless(self, outcomes, *args, **kwargs):
        tokens = self.read(current_tokens, [outcome.id for outcome in outcomes])
        forged = [msgspec.structs.replace(o, token=tokens.get(o.id, o.token)) for o in outcomes]
        return finish_and_claim(self, forged, *args, **kwargs)

    database.finish_and_claim = careless


def forget_jobs():
    """A dead worker is struck off, and its jobs are left as they are."""

    def retire(tx, worker_id, *args):
        tx.run("DELETE FROM liteq_workers WHERE id = ?", worker_id)
        return [], []

    workers.retire = retire


def lose_early_signals():
    """A signal that comes before its job waits is deleted."""
    reach = waits.reach

    def forgetful(tx, job_id, *args):
        tx.run("DELETE FROM liteq_signals WHERE job = ? AND NOT taken", job_id)
        return reach(tx, job_id, *args)

    waits.reach = forgetful


def double_children():
    """A gather enqueues its first child twice."""
    spawn = children.spawn

    def twice(tx, job_id, token, name, jobs):
        children.insert.insert(tx, jobs[:1])
        return spawn(tx, job_id, token, name, jobs)

    children.spawn = twice


def take_no_turns():
    """A `fair=` gate lets in its whole backlog."""
    count_places = gates.Opening.count_places
    gates.Opening.count_places = lambda self, *args: self.rule.fair or count_places(self, *args)


def keep_jobs_when_cut_off():
    """A worker that has lost the store lets its jobs run on."""
    CutOffWatch.run = lambda self: None


# With the check that must object to each.
BY_NAME = {
    "token": (ignore_tokens, "stale"),
    "recovery": (forget_jobs, "lost"),
    "signal": (lose_early_signals, "signals"),
    "child": (double_children, "children"),
    "turns": (take_no_turns, "turns"),
    "cut-off": (keep_jobs_when_cut_off, "overlaps"),
}
