-- The lines, of jobs under several limits, that may have ready or running jobs at a gate.
CREATE TABLE liteq_places (
    gate text COLLATE "C" NOT NULL,
    line text COLLATE "C" NOT NULL,
    PRIMARY KEY (gate, line)
);
CREATE INDEX liteq_places_line ON liteq_places (line);

-- The gate at which each such line waits, and since when.
CREATE TABLE liteq_lines (
    line text COLLATE "C" NOT NULL PRIMARY KEY,
    gate text COLLATE "C" NOT NULL,
    priority integer NOT NULL,
    since double precision NOT NULL
);
CREATE INDEX liteq_lines_gate ON liteq_lines (gate, priority DESC, since);
