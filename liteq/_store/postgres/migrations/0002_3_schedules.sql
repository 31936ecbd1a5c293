-- A schedule that was made at run time has declared_by = 'store'. No worker keeps it in memory,
-- so an index says when to look at it: at next_at plus that tick's jitter, or at once if it has no
-- next_at. Version 1 clears next_at at a pause and a resume, and knows neither new column.
ALTER TABLE liteq_schedules ADD COLUMN lateness double precision NOT NULL DEFAULT 0;
CREATE INDEX liteq_schedules_due ON liteq_schedules ((coalesce(next_at, 0) + lateness))
    WHERE declared_by = 'store' AND NOT paused;

-- When next_at was worked out. If that is in the future, the clock has been set back.
ALTER TABLE liteq_schedules ADD COLUMN planned_at double precision NOT NULL DEFAULT 0;
CREATE INDEX liteq_schedules_planned ON liteq_schedules (planned_at)
    WHERE declared_by = 'store' AND NOT paused;
