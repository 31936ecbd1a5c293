from benchmarks import entrants
from benchmarks.application import MIXED
from benchmarks.groups.drain import drain
from benchmarks.model import RATE, Entrant, Group, Measure, Trial


def mixed(entrant: Entrant) -> Trial:
    # Fewer jobs and more time, so that the limited jobs, which end last, are counted.
    return drain(entrant.using(application=MIXED), share=1 / 3, longer=2)


GROUP = Group(
    "mixed",
    "A mixed application",
    "A drain of 20 tasks in 5 queues. Every job returns a result, a tenth were delayed by 0.2 s, "
    "and a tenth are unique. One task may run 5 at once, and another 1 at once for each of 100 "
    "keys. liteq does all of that. Each peer does the nearest that it can, and leaves out the "
    "rest:\n\n"
    "- huey has one queue for a consumer, and no unique jobs. Its one thread keeps both limits.\n"
    "- taskito has no limit by key.\n"
    "- pgqueuer has no queues apart from its tasks, no results and no limit by key.\n"
    "- awa has no results, and limits only whole queues.\n"
    "- Graphile Worker has no results, no queues in this sense and no limit but one at a time, "
    "which its named queues give for each key.",
    [
        Measure(
            "sqlite-mixed",
            "SQLite, mixed application",
            RATE,
            mixed(entrants.LITEQ["sqlite"]),
            mixed(entrants.HUEY),
            others=(mixed(entrants.TASKITO_TUNED),),
        ),
        Measure(
            "postgres-mixed",
            "Postgres, mixed application",
            RATE,
            mixed(entrants.LITEQ["postgres"]),
            mixed(entrants.PGQUEUER_TUNED),
            others=(mixed(entrants.AWA_TUNED), mixed(entrants.GRAPHILE_TUNED)),
        ),
    ],
)
