-- A job's tags, living or dead. Those that start with a tab are liteq's own, such as its parents.
-- The second index is on expressions, so that a plan made for an empty table cannot confuse the two.
CREATE TABLE liteq_tags (
    job bigint NOT NULL,
    tag text COLLATE "C" NOT NULL,
    PRIMARY KEY (job, tag)
);
CREATE INDEX liteq_tags_tag ON liteq_tags ((tag || ''), (job + 0));

-- Each task's counters and histograms for the last hour, by the minute.
CREATE TABLE liteq_task_stats (
    period bigint NOT NULL,
    task text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    value double precision NOT NULL,
    PRIMARY KEY (period, task, name)
);
