-- The lines, of jobs under several limits, that may have ready or running jobs at a gate.
CREATE TABLE liteq_places (
    gate TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (gate, line)
) WITHOUT ROWID;
CREATE INDEX liteq_places_line ON liteq_places (line);

-- The gate at which each such line waits, and since when.
CREATE TABLE liteq_lines (
    line TEXT NOT NULL PRIMARY KEY,
    gate TEXT NOT NULL,
    priority INTEGER NOT NULL,
    since REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX liteq_lines_gate ON liteq_lines (gate, priority DESC, since);
