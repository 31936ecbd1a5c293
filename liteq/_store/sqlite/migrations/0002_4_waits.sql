-- Each sleep, receive and gather that a job has reached. `number` counts the uses of one name.
-- A row of the kind 'result' lasts only while its job holds a slot to wait in Job.result().
CREATE TABLE liteq_waits (
    job INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    began_at REAL NOT NULL,
    reached_at REAL NOT NULL,
    until REAL,
    ended_at REAL,
    timed_out INTEGER NOT NULL DEFAULT 0,
    result TEXT,
    PRIMARY KEY (job, kind, name, number)
);

-- A signal that has been taken leaves its value to the wait, and stays for the sake of its key.
CREATE TABLE liteq_signals (
    job INTEGER NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    unique_key TEXT,
    sent_at REAL NOT NULL,
    taken INTEGER NOT NULL DEFAULT 0,
    body TEXT,
    PRIMARY KEY (job, number)
);
CREATE INDEX liteq_signals_pending ON liteq_signals (job, name, number) WHERE NOT taken;
CREATE UNIQUE INDEX liteq_signals_key ON liteq_signals (job, name, unique_key)
    WHERE unique_key IS NOT NULL;

-- The children of each of a job's gathers, whose order is that of their ids.
CREATE TABLE liteq_children (
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    child INTEGER NOT NULL,
    PRIMARY KEY (job, name, child)
) WITHOUT ROWID;

ALTER TABLE liteq_jobs ADD COLUMN progress_message TEXT;
ALTER TABLE liteq_dead_jobs ADD COLUMN progress_message TEXT;
