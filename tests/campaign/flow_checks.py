"""The checks of the jobs in `flows`."""

import itertools
from bisect import bisect
from collections import Counter, defaultdict

from tests.campaign import flows, work

# Each worker may have a slot's worth of the big tenant's jobs ready, and a few spare ones.
_LONGEST_TURN = 4 * work.CONCURRENCY


class FlowChecks:
    def __init__(self, checker):
        self.poison = set()
        self._checker = checker
        self._newcomers = {}  # {job: (position, time) once it was enqueued}
        self._turns = {}  # {job: (claim, position) when it was first claimed}
        self._sizes = Counter()
        self._edits = {}  # {document: (its last version, the job that took it)}
        self._indexed = {}  # {document: (claim, version) of its last run}
        self._sleeps = []
        self._signalled = defaultdict(set)
        self._received = defaultdict(list)
        self._born = defaultdict(set)  # {(parent, position): children}
        self._gathered = []

    def read(self, position, event, at, claim, facts):
        match event, facts:
            case "newcomer", [job]:
                self._newcomers[job] = position, at
            case "turn", [job, claimed]:
                self._turns.setdefault(job, (claimed, position))
            case "batch", [_, size]:
                self._sizes[size] += 1
            case "poison", [job]:
                self.poison.add(job)
            case "edited", [job, document, version]:
                self._edits[document] = version, job
            case "indexed", [_, document, version]:
                self._indexed[document] = max(self._indexed.get(document, ()), (claim, version))
            case "slept", [job, seconds]:
                self._sleeps.append((job, seconds))
            case "signalled", [job, number]:
                self._signalled[job].add(number)
            case "received", [job, values]:
                self._received[job].append((claim, values))
            case "born", [job, parent, place]:
                self._born[parent, place].add(job)
                self._checker.acknowledged[job] = flows.tree.name
            case "gathered", [job, results]:
                self._gathered.append((job, results))
            case _:
                raise ValueError(f"Unknown ledger line: {event} {facts}")

    def checks(self):
        return [self.turns, self.batches, self.edits, self.signals, self.children, self.ahead]

    def turns(self):
        checker = self._checker
        claims = sorted(
            runs[0].claim for runs in checker.runs.values() if runs[0].key == flows.BIG_TENANT
        )
        for job, (position, at) in self._newcomers.items():
            claim, until = self._turns.get(job, (None, None))
            if claim and checker.is_calm(position, until):
                checker.figures["fair: newcomers behind a backlog"] += 1
                passed = bisect(claims, claim - 1) - bisect(claims, at * 1e6)
                if passed > _LONGEST_TURN:
                    yield f"job {job} waited behind {passed} jobs of another tenant"

    def batches(self):
        self._checker.figures["batches: calls"] = self._sizes.total()
        if self._sizes and not 1 < max(self._sizes) <= flows.BATCH_SIZE:
            yield f"the largest call had {max(self._sizes)} items"

    def edits(self):
        """A document's last run has its last version, and no two of its runs overlap."""
        checker = self._checker
        for document, (version, job) in self._edits.items():
            checker.figures["debounce: documents"] += 1
            indexed = self._indexed.get(document, (0, -1))[1]
            if indexed < version and checker.rows.get(job, ["missing"])[0] != "dead":
                yield f"{document} was edited to version {version}, and indexed at {indexed}"
        runs = sorted(checker.sure_runs("debounced".__eq__), key=lambda run: (run.key, run.start))
        for earlier, later in itertools.pairwise(runs):
            if earlier.key == later.key and later.start < checker.end_of(earlier):
                yield f"{later} began while {earlier} ran"

    def signals(self):
        for job, numbers in self._signalled.items():
            self._checker.figures["signals"] += len(numbers)
            if self._checker.rows.get(job, ["missing"])[0] == "dead":
                continue
            _, values = max(self._received[job], default=(0, []), key=lambda run: run[0])
            if not all(values[number:][:1] == [number] for number in numbers):
                yield f"job {job} was sent {sorted(numbers)}, and received {values}"
        for job, seconds in self._sleeps:
            if seconds < 0.099:
                yield f"job {job} woke from its sleep after {seconds:.3f} s"

    def children(self):
        self._checker.figures["children"] = len(self._born)
        for (parent, place), jobs in self._born.items():
            if len(jobs) > 1:
                yield f"child {place} of job {parent} was enqueued as each of {sorted(jobs)}"
        for parent, results in self._gathered:
            for place, result in enumerate(results):
                children = self._born.get((parent, place), ())
                rows = [self._checker.rows.get(job, ("missing", None)) for job in children]
                if result:
                    fits = any(row[1] == f'"{result}"' for row in rows)
                else:  # A child can die of kills before it has ever begun.
                    fits = all(row[0] == "dead" for row in rows)
                if not fits:
                    yield f"job {parent} got {result} from child {place}, which is {rows}"

    def ahead(self):
        """Claiming ahead leaves `concurrency` and attempt counts as they are."""
        checker = self._checker
        claims, changes = Counter(), defaultdict(list)
        for job, runs in checker.runs.items():
            # Two crashes are forgotten once the job has run alone, and one is not.
            crashes = checker.rows[job][2] if job in checker.rows else None
            is_once = len(runs) == 1 and runs[0].task != "batched" and job not in checker.rewound
            if is_once and (runs[0].attempt, crashes) == (2, 0):
                yield f"job {job} ran once, as attempt 2, and had not crashed"
            for run in runs:
                if run.how and run.task != "batched":
                    claims[run.worker, run.claim] += 1
                    changes[run.worker] += 2 * run.start + 1, 2 * run.end
        beyond = sum(max(0, count - work.CONCURRENCY) for count in claims.values())
        checker.figures["jobs in a claim beyond the worker's concurrency"] = beyond
        for worker, positions in changes.items():
            most = max(itertools.accumulate(1 if at % 2 else -1 for at in sorted(positions)))
            if most > work.CONCURRENCY:
                yield f"worker {worker} ran {most} jobs at once"
