-- Does the worker have on_dead hooks?
ALTER TABLE liteq_workers ADD COLUMN announces boolean NOT NULL DEFAULT false;

-- The worker that has yet to call those hooks for this job, and how often that duty has passed to
-- another because the worker was gone.
ALTER TABLE liteq_dead_jobs ADD COLUMN announcer text COLLATE "C";
ALTER TABLE liteq_dead_jobs ADD COLUMN handovers integer NOT NULL DEFAULT 0;
CREATE INDEX liteq_dead_jobs_unannounced ON liteq_dead_jobs (announcer) WHERE announcer IS NOT NULL;

-- The last batch of counters that each worker has added, so that one sent twice counts once. It
-- outlasts the worker's row, since a worker that was given up for dead may come back.
CREATE TABLE liteq_counted (
    worker text COLLATE "C" PRIMARY KEY,
    batch bigint NOT NULL,
    added_at double precision NOT NULL
);

-- For a clock that is set back: which waits were given as a length, and when a start was counted.
ALTER TABLE liteq_jobs ADD COLUMN by_length boolean;
ALTER TABLE liteq_waits ADD COLUMN by_length boolean;
ALTER TABLE liteq_starts ADD COLUMN counted_at double precision;
