-- Calls that triggers and other languages insert, and that workers turn into jobs.
-- AUTOINCREMENT, or a worker that has read a row could delete a later one in its place.
CREATE TABLE liteq_inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task TEXT NOT NULL CONSTRAINT task_is_text CHECK (typeof(task) = 'text'),
    args TEXT,
    kwargs TEXT,
    queue TEXT,
    priority INTEGER,
    run_at TEXT,
    unique_key TEXT
);
CREATE INDEX liteq_inbox_task ON liteq_inbox (task);

-- Each task's own `keep`, as workers last declared it, for jobs whose producers did not know it.
CREATE TABLE liteq_keeps (task TEXT PRIMARY KEY, keep REAL NOT NULL) WITHOUT ROWID;
