"""The jobs around one job: those that it depends on, and those that depend on it."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from liteq._model.job import STATES, State
from liteq._model.reports import Relative
from liteq._store.store import Store

PER_PAGE = 12


@dataclass(frozen=True, kw_only=True)
class WorkflowJob:
    id: int
    task: str | None  # None, as is its state, if it is no longer kept.
    state: State | None
    generation: int  # Below 0 before the job that was asked about, and above 0 after it.
    parents: tuple[int, ...]  # Those that are on this page.


@dataclass(frozen=True, kw_only=True)
class Workflow:
    """A page of a job's parents and dependants, with the nearest of their own."""

    jobs: list[WorkflowJob]  # By generation, with the job itself.
    parents: dict[State | None, int]  # All of them, counted by state.
    dependants: dict[State | None, int]
    page: int
    pages: int


def workflow(store: Store, job: Relative, page: int) -> Workflow:
    reports = store.reports
    parents, dependants = sorted(job.parents), sorted(reports.dependants([job]))
    known = {job.id: job} | reports.relatives([*parents, *dependants])
    pages = max(_pages(parents), _pages(dependants))
    before, after = _page(parents, page), _page(dependants, page)
    before += _first({id for near in before if near in known for id in known[near].parents}, before)
    after += _first(reports.dependants([known[id] for id in after if id in known]), after)
    known |= reports.relatives({*before, *after} - known.keys())

    shown = {*before, job.id, *after}
    edges = {id: tuple(p for p in known[id].parents if p in shown) for id in shown if id in known}
    # Ids rise from parent to child. A job is put beyond the furthest of its neighbours.
    generation = {job.id: 0}
    for id in sorted(before, reverse=True):
        children = [at for child, at in generation.items() if id in edges.get(child, ())]
        generation[id] = min(children, default=0) - 1
    for id in sorted(after):
        generation[id] = max([0, *(generation[parent] for parent in edges.get(id, ()))]) + 1
    jobs = [
        WorkflowJob(
            id=id,
            task=known[id].task if id in known else None,
            state=known[id].state if id in known else None,
            generation=generation[id],
            parents=edges.get(id, ()),
        )
        for id in sorted(shown, key=lambda id: (generation[id], id))
    ]
    return Workflow(
        jobs=jobs,
        parents=_by_state(parents, known),
        dependants=_by_state(dependants, known),
        page=min(page, pages),
        pages=pages,
    )


def _pages(ids: list[int]) -> int:
    return max(1, math.ceil(len(ids) / PER_PAGE))


def _page(ids: list[int], page: int) -> list[int]:
    """The shorter side stays on its last page."""
    start = (min(page, _pages(ids)) - 1) * PER_PAGE
    return ids[start : start + PER_PAGE]


def _first(ids: set[int], taken: Collection[int]) -> list[int]:
    return sorted(ids.difference(taken))[:PER_PAGE]


def _by_state(ids: list[int], known: dict[int, Relative]) -> dict[State | None, int]:
    counts = Counter(known[id].state if id in known else None for id in ids)
    return {state: counts[state] for state in (*STATES, None) if counts[state]}
