PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE liteq_children (
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    child INTEGER NOT NULL,
    PRIMARY KEY (job, name, child)
) WITHOUT ROWID;
INSERT INTO "liteq_children" VALUES(1,'render',5);
INSERT INTO "liteq_children" VALUES(1,'render',6);
INSERT INTO "liteq_children" VALUES(3,'parts',7);
INSERT INTO "liteq_children" VALUES(3,'parts',8);
CREATE TABLE liteq_counted (
    worker TEXT PRIMARY KEY,
    batch INTEGER NOT NULL,
    added_at REAL NOT NULL
);
CREATE TABLE liteq_dead_jobs (
    id INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    pin INTEGER NOT NULL,
    gate TEXT,
    unique_key TEXT,
    token INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    worker TEXT,
    enqueued_at REAL NOT NULL,
    scheduled_at REAL NOT NULL,
    started_at REAL,
    died_at REAL NOT NULL,
    error_type TEXT NOT NULL,
    error_message TEXT NOT NULL,
    traceback TEXT NOT NULL,
    progress TEXT,
    errors TEXT,
    extras TEXT,
    payload TEXT NOT NULL
, progress_message TEXT, announcer TEXT, handovers INTEGER NOT NULL DEFAULT 0);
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
INSERT INTO "liteq_inbox" VALUES(1,'echo',NULL,'{"value": "in"}',NULL,NULL,NULL,NULL);
CREATE TABLE liteq_jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stage TEXT NOT NULL DEFAULT 'ready',
    task TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL DEFAULT 0,
    pin INTEGER NOT NULL DEFAULT 0,
    gate TEXT,
    unique_key TEXT,
    token INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    worker TEXT,
    plain INTEGER NOT NULL DEFAULT 1,
    alone INTEGER NOT NULL DEFAULT 0,
    overdue INTEGER NOT NULL DEFAULT 0,
    cancelling INTEGER NOT NULL DEFAULT 0,
    enqueued_at REAL NOT NULL,
    scheduled_at REAL NOT NULL,
    due_at REAL,
    expires_at REAL,
    started_at REAL,
    finished_at REAL,
    prune_at REAL,
    progress TEXT,
    errors TEXT,
    extras TEXT,
    result TEXT,
    payload TEXT NOT NULL
, turn REAL, progress_message TEXT, by_length INTEGER);
INSERT INTO "liteq_jobs" VALUES(1,'blocked','publish','default',0,0,NULL,NULL,791789377,0,0,0,'43ad2a73be482c',0,0,0,0,1.77245280000098514553e+09,1.77245280000098514553e+09,NULL,NULL,1.77245280003415393832e+09,NULL,NULL,NULL,NULL,'{"regardless":true,"tags":["doc:7","eu"]}',NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(2,'delayed','nap','default',0,0,NULL,NULL,257537658,0,0,0,'43ad2a73be482c',0,0,0,0,1.77245280000170230862e+09,1.77245280000170230862e+09,1.77246000002002716063e+09,NULL,1.7724528000183689594e+09,NULL,NULL,NULL,NULL,NULL,NULL,'[[],{}]',1.77246000002002716063e+09,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(3,'blocked','collect','default',0,0,NULL,NULL,800759553,0,0,0,'43ad2a73be482c',0,0,0,0,1.77245280000213646892e+09,1.77245280000213646892e+09,NULL,NULL,1.77245280002054023745e+09,NULL,NULL,NULL,NULL,'{"regardless":true}',NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(4,'delayed','refresh','default',0,0,NULL,'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855	earlier',811572893,1,1,0,'43ad2a73be482c',0,0,0,0,1.77245280000251960754e+09,1.77245280000251960754e+09,1.77245460002520608894e+09,NULL,1.77245280002277350427e+09,NULL,NULL,NULL,'[{"type":"ConnectionError","message":"try later","traceback":"Traceback (most recent call last):\n  File \"shop.py\", line 80, in flaky\n    raise ConnectionError(\"try later\")\nConnectionError: try later\n","attempt":1,"at":"2026-03-02T12:00:00.025206Z","worker":"43ad2a73be482c"}]','{"joins_waiting":true}',NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(5,'done','echo','default',0,0,NULL,NULL,313820669,1,0,0,'43ad2a73be482c',0,0,0,0,1.77245280001679420467e+09,1.77245280001679420467e+09,NULL,NULL,1.77245280002520608905e+09,1.7724528000264713764e+09,1.77253920002647137642e+09,NULL,NULL,'{"gathered_by":1}','"p1"','[["p1"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(6,'done','echo','default',0,0,NULL,NULL,689447447,1,0,0,'43ad2a73be482c',0,0,0,0,1.77245280001679420467e+09,1.77245280001679420467e+09,NULL,NULL,1.7724528000264713764e+09,1.77245280002814078329e+09,1.77253920002814078331e+09,NULL,NULL,'{"gathered_by":1}','"p2"','[["p2"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(7,'ready','held','held',0,0,NULL,NULL,0,0,0,0,NULL,0,0,0,0,1.77245280002195405963e+09,1.77245280002195405963e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"gathered_by":3}',NULL,'[[1],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(8,'ready','held','held',0,0,NULL,NULL,0,0,0,0,NULL,0,0,0,0,1.77245280002195405963e+09,1.77245280002195405963e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"gathered_by":3}',NULL,'[[2],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(9,'blocked','refresh','default',0,0,NULL,'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855',0,0,0,0,NULL,0,0,0,0,1.77245280004472827908e+09,1.77245280004472827908e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"joins_waiting":true,"follows":4}',NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(10,'held','export','default',0,0,'	export	default	0	a',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280004940414424e+09,1.77245280004940414424e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"fair":1}}',NULL,'[["a1"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(11,'held','export','default',0,0,'	export	default	0	a',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280005022358893e+09,1.77245280005022358893e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"fair":1}}',NULL,'[["a2"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(12,'held','export','default',0,0,'	export	default	0	b',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280005058383938e+09,1.77245280005058383938e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"fair":1}}',NULL,'[["b1"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(13,'held','call','default',0,0,'call	x
partner	',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280005149579045e+09,1.77245280005149579045e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"running":1,"window":0.0,"computed":true,"also":[{"starts":100,"window":60.0}]}}',NULL,'[["x"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(14,'held','call','default',0,0,'call	x
partner	',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280005210590363e+09,1.77245280005210590363e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"running":1,"window":0.0,"computed":true,"also":[{"starts":100,"window":60.0}]}}',NULL,'[["x"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(15,'delayed','index','default',0,0,NULL,'d',0,0,0,0,NULL,1,0,0,0,1.7724528000529439449e+09,1.77245340005358290678e+09,1.77245340005358290678e+09,NULL,NULL,NULL,NULL,NULL,NULL,'{"joins_waiting":true,"debounce":[600.0,6000.0]}',NULL,'[["d2"],{}]',NULL,NULL,1);
INSERT INTO "liteq_jobs" VALUES(16,'ready','bulk','default',0,0,NULL,NULL,0,0,0,0,NULL,1,0,0,0,1.77245280005445480348e+09,1.77245280005445480348e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["i1"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(17,'ready','bulk','default',0,0,NULL,NULL,0,0,0,0,NULL,1,0,0,0,1.7724528000547573566e+09,1.7724528000547573566e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["i2"],{}]',NULL,NULL,NULL);
CREATE TABLE liteq_keeps (task TEXT PRIMARY KEY, keep REAL NOT NULL) WITHOUT ROWID;
CREATE TABLE liteq_lines (
    line TEXT NOT NULL PRIMARY KEY,
    gate TEXT NOT NULL,
    priority INTEGER NOT NULL,
    since REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE liteq_links (
    child INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    pending INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (child, parent)
) WITHOUT ROWID;
INSERT INTO "liteq_links" VALUES(1,5,0);
INSERT INTO "liteq_links" VALUES(1,6,0);
INSERT INTO "liteq_links" VALUES(3,7,1);
INSERT INTO "liteq_links" VALUES(3,8,1);
INSERT INTO "liteq_links" VALUES(9,4,1);
CREATE TABLE liteq_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "liteq_meta" VALUES('driver','apsw');
INSERT INTO "liteq_meta" VALUES('key_function call','69bafa28ac33e442 0');
INSERT INTO "liteq_meta" VALUES('key_function export','0527b06fedaa7a8b 0');
INSERT INTO "liteq_meta" VALUES('oldest_code','1');
INSERT INTO "liteq_meta" VALUES('store_id','92412cf21b8bd8ce57acf3c9dab37de0');
INSERT INTO "liteq_meta" VALUES('version','2');
CREATE TABLE liteq_nudges (id INTEGER PRIMARY KEY, due_at REAL NOT NULL, gate TEXT, job INTEGER, after_parent INTEGER);
INSERT INTO "liteq_nudges" VALUES(1,1.77245280004472827908e+09,NULL,9,NULL);
INSERT INTO "liteq_nudges" VALUES(2,1.77245280004940414424e+09,'	export	default	0	a',NULL,NULL);
INSERT INTO "liteq_nudges" VALUES(3,1.77245280005022358893e+09,'	export	default	0	a',NULL,NULL);
INSERT INTO "liteq_nudges" VALUES(4,1.77245280005058383938e+09,'	export	default	0	b',NULL,NULL);
INSERT INTO "liteq_nudges" VALUES(5,1.77245280005149579045e+09,'call	x
partner	',NULL,NULL);
INSERT INTO "liteq_nudges" VALUES(6,1.77245280005210590363e+09,'call	x
partner	',NULL,NULL);
CREATE TABLE liteq_paused_queues (queue TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "liteq_paused_queues" VALUES('held');
CREATE TABLE liteq_payloads (job INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE liteq_places (
    gate TEXT NOT NULL,
    line TEXT NOT NULL,
    PRIMARY KEY (gate, line)
) WITHOUT ROWID;
CREATE TABLE liteq_schedules (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    timing TEXT NOT NULL,
    definition TEXT NOT NULL,
    declared_by TEXT NOT NULL,
    next_at REAL,
    paused INTEGER NOT NULL,
    last_at REAL,
    last_job INTEGER,
    skipped INTEGER NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0
, lateness REAL NOT NULL DEFAULT 0, planned_at REAL NOT NULL DEFAULT 0);
INSERT INTO "liteq_schedules" VALUES('digest:42',1,'cron 0 8 * * * Asia/Tokyo','{"job":{"task":"echo","queue":"default","priority":0,"payload":"[[42],{}]","pin":0,"extras":{"schedule":"digest:42"},"simple":true,"delay":0.0,"run_at":null,"expires_in":null,"expires_at":null,"gate":null,"unique_key":null},"catch_up":"latest","overlap":"skip","jitter":0.0}','store',1772492400.0,0,NULL,NULL,0,0,0.0,1.77245280005589246749e+09);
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
INSERT INTO "liteq_signals" VALUES(1,1,'note','once',1.77245280000344490999e+09,0,'{"by":"editor"}');
CREATE TABLE liteq_starts (id INTEGER PRIMARY KEY, gate TEXT NOT NULL, until REAL NOT NULL, counted_at REAL);
CREATE TABLE liteq_stats (
    period INTEGER NOT NULL,
    queue TEXT NOT NULL,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (period, queue, task, name)
) WITHOUT ROWID;
INSERT INTO "liteq_stats" VALUES(0,'default','collect','released',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','collect','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','collect','seconds',1.0699619997467380017e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','collect','waited',1.84037685394287109375e-02);
INSERT INTO "liteq_stats" VALUES(0,'default','collect','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','done',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','runs',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','seconds',9.30259993765503168106e-05);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','waited',1.80890560150146484375e-02);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','within 0.005',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','nap','released',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','nap','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','nap','seconds',5.59227999474387615919e-04);
INSERT INTO "liteq_stats" VALUES(0,'default','nap','waited',1.66666507720947265625e-02);
INSERT INTO "liteq_stats" VALUES(0,'default','nap','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','publish','released',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','publish','runs',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','publish','seconds',5.38796900036686565726e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','publish','waited',1.27890110015869140625e-02);
INSERT INTO "liteq_stats" VALUES(0,'default','publish','within 0.005',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','refresh','failed',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','refresh','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','refresh','seconds',1.09824199898866936564e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','refresh','waited',2.02538967132568359375e-02);
INSERT INTO "liteq_stats" VALUES(0,'default','refresh','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','done',2.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','failed',1.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','runs',7.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','waited',8.62023830413818359375e-02);
CREATE TABLE liteq_steps (
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    finished_at REAL NOT NULL,
    result TEXT,
    PRIMARY KEY (job, name)
);
INSERT INTO "liteq_steps" VALUES(1,'began',1.77245280001537823671e+09,'1');
CREATE TABLE liteq_tags (
    job INTEGER NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (job, tag)
) WITHOUT ROWID;
INSERT INTO "liteq_tags" VALUES(1,'doc:7');
INSERT INTO "liteq_tags" VALUES(1,'eu');
CREATE TABLE liteq_task_stats (
    period INTEGER NOT NULL,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (period, task, name)
) WITHOUT ROWID;
INSERT INTO "liteq_task_stats" VALUES(1772452800,'collect','ran #14',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'collect','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'collect','waited #31',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','ran #0',2.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','runs',2.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','waited #26',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','waited #27',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'nap','ran #10',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'nap','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'nap','waited #30',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'publish','ran #17',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'publish','ran #21',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'publish','runs',2.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'publish','waited #15',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'publish','waited #28',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'refresh','failed',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'refresh','ran #14',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'refresh','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'refresh','waited #31',1.0);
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
    result TEXT, by_length INTEGER,
    PRIMARY KEY (job, kind, name, number)
);
INSERT INTO "liteq_waits" VALUES(1,'gather','render',0,1.77245280001679420467e+09,1772452800.03587,NULL,1772452800.03587,0,NULL,1);
INSERT INTO "liteq_waits" VALUES(2,'sleep','embargo',0,1.77245280002002716067e+09,1.77245280002002716067e+09,1.77246000002002716063e+09,NULL,0,NULL,1);
INSERT INTO "liteq_waits" VALUES(3,'gather','parts',0,1.77245280002195405963e+09,1.77245280002195405963e+09,NULL,NULL,0,NULL,1);
INSERT INTO "liteq_waits" VALUES(1,'receive','approval',0,1.77245280003633046148e+09,1.77245280003633046148e+09,NULL,NULL,0,NULL,1);
CREATE TABLE liteq_workers (
    id TEXT PRIMARY KEY,
    slot INTEGER,
    started_at REAL NOT NULL,
    heartbeat_at REAL NOT NULL,
    stale_after REAL NOT NULL,
    locked INTEGER NOT NULL,
    profile TEXT NOT NULL,
    edition TEXT NOT NULL DEFAULT '' -- A digest of the schedules that it declares.
, announces INTEGER NOT NULL DEFAULT 0);
CREATE INDEX liteq_jobs_running ON liteq_jobs (worker) WHERE stage = 'running';
CREATE INDEX liteq_jobs_delayed ON liteq_jobs (due_at, queue) WHERE stage = 'delayed';
CREATE INDEX liteq_jobs_parked ON liteq_jobs (queue) WHERE stage = 'held' OR stage = 'blocked';
CREATE INDEX liteq_jobs_finished ON liteq_jobs (stage, prune_at) WHERE prune_at IS NOT NULL;
CREATE INDEX liteq_jobs_gate ON liteq_jobs (gate, stage, priority DESC) WHERE gate IS NOT NULL;
CREATE INDEX liteq_jobs_expiring ON liteq_jobs (expires_at)
    WHERE expires_at IS NOT NULL AND stage <> 'running';
CREATE UNIQUE INDEX liteq_jobs_unique ON liteq_jobs (task, unique_key)
    WHERE unique_key IS NOT NULL AND finished_at IS NULL;
CREATE INDEX liteq_dead_jobs_age ON liteq_dead_jobs (died_at);
CREATE INDEX liteq_dead_jobs_error ON liteq_dead_jobs (error_type, task, queue);
CREATE INDEX liteq_links_parent ON liteq_links ((parent + 0), (CAST(pending AS INTEGER)));
CREATE INDEX liteq_links_pending ON liteq_links (child, pending) WHERE pending;
CREATE INDEX liteq_nudges_due ON liteq_nudges (due_at);
CREATE INDEX liteq_nudges_gate ON liteq_nudges (gate) WHERE gate IS NOT NULL;
CREATE INDEX liteq_starts_gate ON liteq_starts (gate, until);
CREATE INDEX liteq_starts_age ON liteq_starts (until);
CREATE INDEX liteq_schedules_revised ON liteq_schedules (revision);
CREATE INDEX liteq_jobs_ready
    ON liteq_jobs (queue, task, pin, priority DESC, coalesce(turn, due_at, enqueued_at))
    WHERE stage = 'ready';
CREATE INDEX liteq_jobs_urgent
    ON liteq_jobs (queue, task, pin, priority DESC, coalesce(turn, due_at, enqueued_at))
    WHERE priority > 0 AND stage = 'ready';
CREATE INDEX liteq_jobs_held
    ON liteq_jobs (gate, priority DESC, coalesce(turn, due_at, enqueued_at))
    WHERE stage = 'held' AND gate IS NOT NULL;
CREATE INDEX liteq_places_line ON liteq_places (line);
CREATE INDEX liteq_lines_gate ON liteq_lines (gate, priority DESC, since);
CREATE INDEX liteq_schedules_due ON liteq_schedules ((coalesce(next_at, 0) + lateness))
    WHERE declared_by = 'store' AND NOT paused;
CREATE INDEX liteq_schedules_planned ON liteq_schedules (planned_at)
    WHERE declared_by = 'store' AND NOT paused;
CREATE INDEX liteq_signals_pending ON liteq_signals (job, name, number) WHERE NOT taken;
CREATE UNIQUE INDEX liteq_signals_key ON liteq_signals (job, name, unique_key)
    WHERE unique_key IS NOT NULL;
CREATE INDEX liteq_inbox_task ON liteq_inbox (task);
CREATE INDEX liteq_tags_tag ON liteq_tags ((tag || ''), (job + 0));
CREATE INDEX liteq_dead_jobs_unannounced ON liteq_dead_jobs (announcer) WHERE announcer IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('liteq_jobs',17);
INSERT INTO "sqlite_sequence" VALUES('liteq_inbox',1);
COMMIT;
