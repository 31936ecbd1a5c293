"""Taking out of the ledger what an asynchronous failover lost, and nothing else.

The conductor stops replication, notes the standby's unfinished jobs, writes "unreplicated", and
only then lets commits return without the standby. So what is claimed or acknowledged from then
until "promoted" is of a history that no longer exists, and its job's id may be given out again.
"""

import math

_OF_A_RUN = ("start", "end", "waits")


def surviving(lines, conductor):
    spans, runs = [], set()  # What is lost: times of claims, and (job, claim).
    unfinished, is_unreplicated = set(), False
    for line in lines:
        event, pid, at, claim, *facts = line
        if event == "unfinished on the standby":
            unfinished.update(*facts)
        elif event == "unreplicated":
            spans.append([at * 1e6, math.inf])
            is_unreplicated = True
        elif event == "promoted":
            spans[-1][1] = at * 1e6
            yield ["rewound", pid, at, None, unfinished]
            unfinished, is_unreplicated = set(), False
        elif event == "start" and is_unreplicated and facts[0] not in unfinished:
            runs.add((facts[0], claim))  # Its claim may have begun earlier, and waited.
        elif claim and _is_lost(claim, facts[0], spans, runs):
            continue
        elif not is_unreplicated or pid == conductor or event in _OF_A_RUN:
            yield line


def _is_lost(claim, job, spans, runs):
    is_named = isinstance(job, int) and (job, claim) in runs
    return is_named or any(since < claim < until for since, until in spans)
