"""The contenders, at their defaults and at the settings that served them best."""

from benchmarks.model import Database, Entrant

LITEQ: dict[Database, Entrant] = {
    "sqlite": Entrant("liteq", "sqlite", "liteq"),
    "postgres": Entrant("liteq", "postgres", "liteq"),
}
HUEY = Entrant("huey", "sqlite", "huey")
HUEY_SYNCED = HUEY.using("huey, fsync on", fsync=True)
HUEY_POLLING = HUEY.using("huey, 10 ms poll", poll=0.01)
HUEY_ALONE = Entrant("huey_alone", "sqlite", "huey alone")
TASKITO = Entrant("taskito", "sqlite", "taskito")
TASKITO_TUNED = TASKITO.using(
    "taskito, tuned", workers=10, scheduler_batch_size=100, scheduler_poll_interval_ms=1
)
PGQUEUER = Entrant("pgqueuer", "postgres", "pgqueuer")
PGQUEUER_TUNED = PGQUEUER.using("pgqueuer, tuned", batch_size=1000)
AWA = Entrant("awa", "postgres", "awa")
AWA_TUNED = AWA.using("awa, tuned", workers=1000, poll_interval_ms=10)
GRAPHILE = Entrant("graphile", "postgres", "Graphile Worker", {"concurrentJobs": 10})
GRAPHILE_TUNED = GRAPHILE.using(
    "Graphile Worker, tuned",
    concurrentJobs=24,
    maxPoolSize=25,
    localQueue={"size": 500},
    completeJobBatchDelay=0,
    failJobBatchDelay=0,
)
DBOS = {database: Entrant("dbos", database, "DBOS", {"steps": 5}) for database in LITEQ}

SETTINGS = {
    "liteq": (
        "Defaults, results kept. SQLite: WAL, survives a process crash, and power loss with "
        '`durability="full"`. Postgres: every commit is flushed. A killed worker\'s jobs run again.'
    ),
    "huey": (
        "One worker thread. WAL with `fsync=False` (`synchronous=OFF`), which power loss can "
        "corrupt, or with fsync on (`FULL`). A job is deleted before it runs, so a killed worker "
        "loses it, and a job that returns nothing leaves no record."
    ),
    "huey_alone": "huey with the optional packages that it imports on sight hidden from it.",
    "taskito": (
        "A Rust core with Python threads, and no log. Finished jobs stay. By default it has a "
        "thread for each core and claims one job at a time. Tuned: 10 threads, batches of 100 "
        "and a 1 ms poll."
    ),
    "pgqueuer": (
        "Async jobs, asyncpg with a pool, uvloop, JIT off and no cap on concurrency. Every commit "
        "is flushed, and outcomes go to a log table. Batches of 10 by default. Tuned: of 1,000."
    ),
    "awa": (
        "awa-pg: a Rust core with async Python jobs, on uvloop. Every commit is flushed. "
        "10 workers for each queue. Tuned: 1,000, and a 10 ms poll."
    ),
    "dbos": (
        "DBOS Transact: sync workflows from a queue, with its default durability and no log. By "
        "default it polls each second and has no cap on concurrency. Tuned: 10 at once, and a "
        "10 ms poll."
    ),
    "graphile": (
        "Graphile Worker: JavaScript jobs in node, 10 at once, and no log. A finished job is "
        "deleted. Tuned as its performance page advises: 24 at once, a local queue of 500, and "
        "batched completion. A killed worker's jobs stay locked for four hours."
    ),
}
