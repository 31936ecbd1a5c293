from benchmarks.application import Application, with_keys
from benchmarks.entrants import LITEQ
from benchmarks.groups.drain import drain
from benchmarks.model import DATABASES, RATE, Group, Measure

# A row's name, title and target, the share of the usual jobs that it needs, and its options.
SHAPES = [
    ("tasks", "50 tasks", 0.7, 1, {"application": Application(task_count=50)}),
    ("queues", "1,000 queues", 0.5, 1, {"application": Application(queue_count=1000)}),
    ("keys", "a limit with 100 keys", 0.3, 0.5, {"application": with_keys(100)}),
    ("step", "one step a job", 0.2, 0.5, {"body": "step"}),
]

GROUP = Group(
    "shapes",
    "Tasks, queues, limits and steps",
    "A sync drain, as a share of the plain one, which has one task in one queue. The limit lets "
    "one job run at a time for each key.",
    [
        Measure(
            f"{database}-{name}",
            f"{DATABASES[database]}, {title}",
            RATE,
            drain(entrant.using(**options), share=share),
            drain(entrant.using("plain")),
            target,
        )
        for database, entrant in LITEQ.items()
        for name, title, target, share, options in SHAPES
    ],
)
