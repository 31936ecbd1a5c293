-- A job's place in line is the time at which it became ready. `turn` holds that where neither
-- due_at nor enqueued_at does: a limit has let the job in, or it keeps an earlier place.
ALTER TABLE liteq_jobs ADD COLUMN turn REAL;

-- Version 1's workers ask for this index by name.
DROP INDEX liteq_jobs_ready;
CREATE INDEX liteq_jobs_ready
    ON liteq_jobs (queue, task, pin, priority DESC, coalesce(turn, due_at, enqueued_at))
    WHERE stage = 'ready';
CREATE INDEX liteq_jobs_urgent
    ON liteq_jobs (queue, task, pin, priority DESC, coalesce(turn, due_at, enqueued_at))
    WHERE priority > 0 AND stage = 'ready';
CREATE INDEX liteq_jobs_held
    ON liteq_jobs (gate, priority DESC, coalesce(turn, due_at, enqueued_at))
    WHERE stage = 'held' AND gate IS NOT NULL;

-- A look at a job's parents goes on after this one.
ALTER TABLE liteq_nudges ADD COLUMN after_parent INTEGER;

UPDATE liteq_meta SET value = '2' WHERE name = 'version';
