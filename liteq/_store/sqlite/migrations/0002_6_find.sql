-- A job's tags, living or dead. Those that start with a tab are liteq's own, such as its parents.
CREATE TABLE liteq_tags (
    job INTEGER NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (job, tag)
) WITHOUT ROWID;
CREATE INDEX liteq_tags_tag ON liteq_tags ((tag || ''), (job + 0));

-- Each task's counters and histograms for the last hour, by the minute.
CREATE TABLE liteq_task_stats (
    period INTEGER NOT NULL,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (period, task, name)
) WITHOUT ROWID;
