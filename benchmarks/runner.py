"""Takes a group's samples in turns, so that a noisy minute falls on everybody."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.bench import Bench
from benchmarks.model import Group, NotMeasured, Sample, Trial, TrialFailed

FAILED = "failed"


@dataclass
class Result:
    """A trial's sample from each round, or else why it has none."""

    samples: list[Sample] = field(default_factory=list)
    absence: str = ""


Results = dict[Trial, Result]


def run(bench: Bench, group: Group, trials: list[Trial], rounds: int) -> Results:
    results = {trial: Result() for trial in trials}

    def take(trial: Trial) -> None:
        try:
            results[trial].samples.append(trial.procedure(bench, trial.entrant, **trial.arguments))
        except NotMeasured as reason:
            results[trial] = Result(absence=f"not measured ({reason})")
        except TrialFailed as failure:
            print(f"{group.name}, {trial.entrant.label}: {failure}", file=sys.stderr)
            results[trial] = Result(absence=FAILED)

    for turn in range(rounds):
        began = time.monotonic()
        order = [trial for trial, result in results.items() if not result.absence]
        if turn % 2:
            order.reverse()
        if group.together:
            with ThreadPoolExecutor(len(results)) as pool:
                list(pool.map(take, order))
        else:
            for trial in order:
                take(trial)
        took = time.monotonic() - began
        print(f"{group.name}: round {turn + 1} of {rounds}, {took:.1f} s", file=sys.stderr)
    return results
