-- Each sleep, receive and gather that a job has reached. `number` counts the uses of one name.
-- A row of the kind 'result' lasts only while its job holds a slot to wait in Job.result().
CREATE TABLE liteq_waits (
    job bigint NOT NULL,
    kind text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    began_at double precision NOT NULL,
    reached_at double precision NOT NULL,
    until double precision,
    ended_at double precision,
    timed_out boolean NOT NULL DEFAULT false,
    result text,
    PRIMARY KEY (job, kind, name, number)
);

-- A signal that has been taken leaves its value to the wait, and stays for the sake of its key.
CREATE TABLE liteq_signals (
    job bigint NOT NULL,
    number integer NOT NULL,
    name text COLLATE "C" NOT NULL,
    unique_key text COLLATE "C",
    sent_at double precision NOT NULL,
    taken boolean NOT NULL DEFAULT false,
    body text,
    PRIMARY KEY (job, number)
);
CREATE INDEX liteq_signals_pending ON liteq_signals (job, name, number) WHERE NOT taken;
CREATE UNIQUE INDEX liteq_signals_key ON liteq_signals (job, name, unique_key)
    WHERE unique_key IS NOT NULL;

-- The children of each of a job's gathers, whose order is that of their ids.
CREATE TABLE liteq_children (
    job bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    child bigint NOT NULL,
    PRIMARY KEY (job, name, child)
);

ALTER TABLE liteq_jobs ADD COLUMN progress_message text;
ALTER TABLE liteq_dead_jobs ADD COLUMN progress_message text;
