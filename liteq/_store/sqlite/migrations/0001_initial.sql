CREATE TABLE liteq_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- stage: blocked (by parents), delayed, held (by a limit), ready, running, done or cancelled.
-- AUTOINCREMENT keeps the ids of deleted jobs from being used again.
CREATE TABLE liteq_jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stage TEXT NOT NULL DEFAULT 'ready',
    task TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL DEFAULT 0,
    pin INTEGER NOT NULL DEFAULT 0,
    gate TEXT,
    unique_key TEXT,
    token INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    worker TEXT,
    plain INTEGER NOT NULL DEFAULT 1,
    alone INTEGER NOT NULL DEFAULT 0,
    overdue INTEGER NOT NULL DEFAULT 0,
    cancelling INTEGER NOT NULL DEFAULT 0,
    enqueued_at REAL NOT NULL,
    scheduled_at REAL NOT NULL,
    due_at REAL,
    expires_at REAL,
    started_at REAL,
    finished_at REAL,
    prune_at REAL,
    progress TEXT,
    errors TEXT,
    extras TEXT,
    result TEXT,
    payload TEXT NOT NULL
);

-- A lane is one (queue, task, pin). A claim steps from lane to lane and reads only their heads.
CREATE INDEX liteq_jobs_ready ON liteq_jobs (queue, task, pin, priority DESC) WHERE stage = 'ready';
CREATE INDEX liteq_jobs_running ON liteq_jobs (worker) WHERE stage = 'running';
CREATE INDEX liteq_jobs_delayed ON liteq_jobs (due_at, queue) WHERE stage = 'delayed';
CREATE INDEX liteq_jobs_parked ON liteq_jobs (queue) WHERE stage = 'held' OR stage = 'blocked';
CREATE INDEX liteq_jobs_finished ON liteq_jobs (stage, prune_at) WHERE prune_at IS NOT NULL;
CREATE INDEX liteq_jobs_gate ON liteq_jobs (gate, stage, priority DESC) WHERE gate IS NOT NULL;
CREATE INDEX liteq_jobs_expiring ON liteq_jobs (expires_at)
    WHERE expires_at IS NOT NULL AND stage <> 'running';
CREATE UNIQUE INDEX liteq_jobs_unique ON liteq_jobs (task, unique_key)
    WHERE unique_key IS NOT NULL AND finished_at IS NULL;

CREATE TABLE liteq_dead_jobs (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    pin INTEGER NOT NULL,
    gate TEXT,
    unique_key TEXT,
    token INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    worker TEXT,
    enqueued_at REAL NOT NULL,
    scheduled_at REAL NOT NULL,
    started_at REAL,
    died_at REAL NOT NULL,
    error_type TEXT NOT NULL,
    error_message TEXT NOT NULL,
    traceback TEXT NOT NULL,
    progress TEXT,
    errors TEXT,
    extras TEXT,
    payload TEXT NOT NULL
);
CREATE INDEX liteq_dead_jobs_age ON liteq_dead_jobs (died_at);
CREATE INDEX liteq_dead_jobs_error ON liteq_dead_jobs (error_type, task, queue);

-- The payload of a job, living or dead, whose own column is empty.
CREATE TABLE liteq_payloads (job INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- A link keeps its parent from being pruned. It goes when the child is done or deleted.
CREATE TABLE liteq_links (
    child INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    pending INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (child, parent)
) WITHOUT ROWID;
CREATE INDEX liteq_links_parent ON liteq_links ((parent + 0), (CAST(pending AS INTEGER)));
CREATE INDEX liteq_links_pending ON liteq_links (child, pending) WHERE pending;

-- Requests that a worker look at a gate, or at a job's links.
CREATE TABLE liteq_nudges (id INTEGER PRIMARY KEY, due_at REAL NOT NULL, gate TEXT, job INTEGER);
CREATE INDEX liteq_nudges_due ON liteq_nudges (due_at);
CREATE INDEX liteq_nudges_gate ON liteq_nudges (gate) WHERE gate IS NOT NULL;

-- Past starts that still count against a rate.
CREATE TABLE liteq_starts (id INTEGER PRIMARY KEY, gate TEXT NOT NULL, until REAL NOT NULL);
CREATE INDEX liteq_starts_gate ON liteq_starts (gate, until);
CREATE INDEX liteq_starts_age ON liteq_starts (until);

CREATE TABLE liteq_steps (
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    finished_at REAL NOT NULL,
    result TEXT,
    PRIMARY KEY (job, name)
);

CREATE TABLE liteq_paused_queues (queue TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE liteq_workers (
    id TEXT PRIMARY KEY,
    slot INTEGER,
    started_at REAL NOT NULL,
    heartbeat_at REAL NOT NULL,
    stale_after REAL NOT NULL,
    locked INTEGER NOT NULL,
    profile TEXT NOT NULL,
    edition TEXT NOT NULL DEFAULT '' -- A digest of the schedules that it declares.
);

CREATE TABLE liteq_schedules (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    timing TEXT NOT NULL,
    definition TEXT NOT NULL,
    declared_by TEXT NOT NULL,
    next_at REAL,
    paused INTEGER NOT NULL,
    last_at REAL,
    last_job INTEGER,
    skipped INTEGER NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX liteq_schedules_revised ON liteq_schedules (revision);

-- Period 0 holds running totals. Other periods hold ten seconds each, over all tasks.
CREATE TABLE liteq_stats (
    period INTEGER NOT NULL,
    queue TEXT NOT NULL,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (period, queue, task, name)
) WITHOUT ROWID;

INSERT INTO liteq_meta (name, value)
VALUES ('version', '1'), ('oldest_code', '1'), ('store_id', lower(hex(randomblob(16))));
