PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE liteq_children (
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    child INTEGER NOT NULL,
    PRIMARY KEY (job, name, child)
) WITHOUT ROWID;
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
INSERT INTO "liteq_dead_jobs" VALUES(9,'doomed','default',0,0,NULL,NULL,8823112,2,0,'5a1a9497edee0e',1772452800.04397,1772452800.04397,1.77245280006144285194e+09,1.77245280006592750548e+09,'KeyError','''sku''','Traceback (most recent call last):
  File "shop.py", line 85, in doomed
    raise KeyError(key)
KeyError: ''sku''
',NULL,'[{"type":"KeyError","message":"''sku''","traceback":"Traceback (most recent call last):\n  File \"shop.py\", line 85, in doomed\n    raise KeyError(key)\nKeyError: ''sku''\n","attempt":1,"at":"2026-03-02T12:00:00.061443Z","worker":"5a1a9497edee0e"},{"type":"KeyError","message":"''sku''","traceback":"Traceback (most recent call last):\n  File \"shop.py\", line 85, in doomed\n    raise KeyError(key)\nKeyError: ''sku''\n","attempt":2,"at":"2026-03-02T12:00:00.065928Z","worker":"5a1a9497edee0e"}]',NULL,'[["sku"],{}]',NULL,NULL,0);
INSERT INTO "liteq_dead_jobs" VALUES(11,'export','default',0,0,NULL,NULL,287042012,1,0,'5a1a9497edee0e',1.77245280005097603803e+09,1.77245280005097603803e+09,1.77245280005256032945e+09,1.77245280006144285194e+09,'Abort','no such account','Traceback (most recent call last):
  File "shop.py", line 102, in export
    raise liteq.Abort("no such account")
liteq.Abort: no such account
','[3,4]','[{"type":"Abort","message":"no such account","traceback":"Traceback (most recent call last):\n  File \"shop.py\", line 102, in export\n    raise liteq.Abort(\"no such account\")\nliteq.Abort: no such account\n","attempt":1,"at":"2026-03-02T12:00:00.061443Z","worker":"5a1a9497edee0e"}]',NULL,'[[],{}]','',NULL,0);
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
INSERT INTO "liteq_jobs" VALUES(1,'done','echo','default',0,0,NULL,NULL,295988475,1,0,0,'5a1a9497edee0e',1,0,0,0,1.77245280000765204433e+09,1772416800.0,NULL,NULL,1.77245280000765204433e+09,1.77245280001076960566e+09,1.77253920001076960559e+09,NULL,NULL,'{"retries":0,"schedule":"nightly"}','"night"','[["night"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(2,'done','echo','default',0,0,NULL,NULL,298521079,1,0,0,'5a1a9497edee0e',1,0,0,0,1.77245280001669812202e+09,1.77245280001669812202e+09,NULL,NULL,1.77245280001829910278e+09,1.77245280002060890192e+09,1.77253920002060890194e+09,NULL,NULL,NULL,'{"json":[null,true,-7,1.5,"it''s 100% \\ ü ☃\n\u0000"],"numbers":{"~tuple":[{"~int":"0x400000000000000000"},{"~float":"inf"},{"~decimal":"19.90"}]},"bytes":[{"~bytes":"AP8="},{"~bytearray":"YWI="},{"~str":"7aCA"}],"sets":[{"~set":[1]},{"~frozenset":["a"]}],"keys":[{"~dict":[[1,"one"],[{"~tuple":[2,3]},"pair"]]},{"~dict":[["~int","no tag"]]}],"times":[{"~date":"2024-02-29"},{"~time":"23:59:00"},{"~timedelta":[1,0,5]},{"~datetime":"2026-03-02T12:00:00+00:00"}],"zoned":{"~datetime":["2025-10-26T02:30:00",1,"Europe/Berlin"]},"uuid":{"~uuid":"00000000-0000-0000-0000-000000000007"}}','[[{"json":[null,true,-7,1.5,"it''s 100% \\ ü ☃\n\u0000"],"numbers":{"~tuple":[{"~int":"0x400000000000000000"},{"~float":"inf"},{"~decimal":"19.90"}]},"bytes":[{"~bytes":"AP8="},{"~bytearray":"YWI="},{"~str":"7aCA"}],"sets":[{"~set":[1]},{"~frozenset":["a"]}],"keys":[{"~dict":[[1,"one"],[{"~tuple":[2,3]},"pair"]]},{"~dict":[["~int","no tag"]]}],"times":[{"~date":"2024-02-29"},{"~time":"23:59:00"},{"~timedelta":[1,0,5]},{"~datetime":"2026-03-02T12:00:00+00:00"}],"zoned":{"~datetime":["2025-10-26T02:30:00",1,"Europe/Berlin"]},"uuid":{"~uuid":"00000000-0000-0000-0000-000000000007"}}],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(3,'done','ship','default',0,0,NULL,NULL,606637967,1,0,0,'5a1a9497edee0e',1,0,0,0,1.77245280002426314354e+09,1.77245280002426314354e+09,NULL,NULL,1.77245280002539730077e+09,1.77245280002761626241e+09,1.77253920002761626247e+09,NULL,NULL,NULL,'{"~object":["Order",{"sku":{"~subclass":["Sku","A-1"]},"size":{"~enum":["Size","LARGE"]},"address":{"~object":["Address",{"city":"Oslo"}]},"customer":{"~object":["Customer",{"name":"Ann","vip":false},["vip"]]},"site":{"~pydantic":["Site","{\"url\":\"https://example.com/\"}"]}}]}','[[],{"order":{"~object":["Order",{"sku":{"~subclass":["Sku","A-1"]},"size":{"~enum":["Size","LARGE"]},"address":{"~object":["Address",{"city":"Oslo"}]},"customer":{"~object":["Customer",{"name":"Ann","vip":false},["vip"]]},"site":{"~pydantic":["Site","{\"url\":\"https://example.com/\"}"]}}]}}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(4,'done','sync','default',0,0,'sync	a',NULL,1008355409,1,0,0,'5a1a9497edee0e',0,0,0,0,1.77245280002959084515e+09,1.77245280002959084515e+09,NULL,NULL,1.77245280003281617162e+09,1.77245280003418445588e+09,1.77253920003418445582e+09,NULL,NULL,'{"rule":{"running":1,"starts":10,"window":3600.0}}','"a1"','[["a1"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(5,'done','echo','default',0,0,NULL,NULL,689048145,1,0,0,'5a1a9497edee0e',1,0,0,0,1.77245280003794217107e+09,1.77245280003794217107e+09,NULL,NULL,1.77245280003878188132e+09,1.77245280003959035874e+09,1.7725392000395903588e+09,NULL,NULL,NULL,'20','[[20],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(6,'delayed','echo','default',0,0,NULL,NULL,0,0,0,0,NULL,0,0,0,0,1.77245280004044175148e+09,1772456400.0,1772456400.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[[22],{}]',NULL,NULL,0);
INSERT INTO "liteq_jobs" VALUES(7,'blocked','total','default',0,0,NULL,NULL,0,0,0,0,NULL,0,0,0,0,1.77245280004153656959e+09,1.77245280004153656959e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"parents":[5,6]}',NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(8,'delayed','flaky','default',0,0,NULL,NULL,260981842,1,1,0,'5a1a9497edee0e',0,0,0,0,1.77245280004259419441e+09,1.77245280004259419441e+09,1.77245460006144285201e+09,NULL,1772452800.04583,NULL,NULL,NULL,'[{"type":"ConnectionError","message":"try later","traceback":"Traceback (most recent call last):\n  File \"shop.py\", line 80, in flaky\n    raise ConnectionError(\"try later\")\nConnectionError: try later\n","attempt":1,"at":"2026-03-02T12:00:00.061443Z","worker":"5a1a9497edee0e"}]',NULL,NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(10,'cancelled','echo','default',0,0,NULL,NULL,1,0,0,0,NULL,0,0,0,0,1.77245280004758453372e+09,1.77245280004758453372e+09,NULL,NULL,NULL,1772452800.06674,1772539200.06674,NULL,'[{"type":"JobCancelled","message":"its parent, job 9, is dead","traceback":"","attempt":0,"at":"2026-03-02T12:00:00.066740Z","worker":null}]','{"parents":[9]}',NULL,'[["orphan"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(12,'cancelled','echo','default',0,0,NULL,NULL,1,0,0,0,NULL,1,0,0,0,1.77245280005120563505e+09,1.77245286005120563505e+09,1.77245286005120563505e+09,NULL,NULL,1.77245280005144691462e+09,1.77253920005144691464e+09,NULL,'[{"type":"JobCancelled","message":"cancelled on request","traceback":"","attempt":0,"at":"2026-03-02T12:00:00.051447Z","worker":null}]',NULL,NULL,'[["unwanted"],{}]',NULL,NULL,1);
INSERT INTO "liteq_jobs" VALUES(13,'cancelled','echo','reports',0,0,NULL,NULL,1,0,0,0,NULL,0,0,0,0,1.77245280005387711519e+09,1.77245280005387711519e+09,NULL,NULL,NULL,1.77245280006483817104e+09,1.77253920006483817097e+09,NULL,'[{"type":"JobCancelled","message":"expired before it started","traceback":"","attempt":0,"at":"2026-03-02T12:00:00.064838Z","worker":null}]',NULL,NULL,'[["stale"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(14,'ready','sync','reports',0,0,'sync	a',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280005513882641e+09,1.77245280005513882641e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"running":1,"starts":10,"window":3600.0}}',NULL,'[["a2"],{}]',1.77245280005736351018e+09,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(15,'held','sync','reports',0,0,'sync	a',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280005830454822e+09,1.77245280005830454822e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"running":1,"starts":10,"window":3600.0}}',NULL,'[["a3"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(16,'running','fulfil','default',0,0,NULL,NULL,1008679255,1,0,0,'619f125db3ea09',1,0,0,0,1.77245280007542943957e+09,1.77245280007542943957e+09,NULL,NULL,1.77245283003312349319e+09,NULL,NULL,NULL,NULL,NULL,NULL,'[[],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(17,'ready','echo','default',0,0,NULL,NULL,0,0,0,0,NULL,1,0,0,0,1.77245280084710931777e+09,1.77245280084710931777e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[[{"json":[null,true,-7,1.5,"it''s 100% \\ ü ☃\n\u0000"],"numbers":{"~tuple":[{"~int":"0x400000000000000000"},{"~float":"inf"},{"~decimal":"19.90"}]},"bytes":[{"~bytes":"AP8="},{"~bytearray":"YWI="},{"~str":"7aCA"}],"sets":[{"~set":[1]},{"~frozenset":["a"]}],"keys":[{"~dict":[[1,"one"],[{"~tuple":[2,3]},"pair"]]},{"~dict":[["~int","no tag"]]}],"times":[{"~date":"2024-02-29"},{"~time":"23:59:00"},{"~timedelta":[1,0,5]},{"~datetime":"2026-03-02T12:00:00+00:00"}],"zoned":{"~datetime":["2025-10-26T02:30:00",1,"Europe/Berlin"]},"uuid":{"~uuid":"00000000-0000-0000-0000-000000000007"}}],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(18,'ready','ship','default',0,0,NULL,NULL,0,0,0,0,NULL,1,0,0,0,1.77245280084842300413e+09,1.77245280084842300413e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[[{"~object":["Order",{"sku":{"~subclass":["Sku","A-1"]},"size":{"~enum":["Size","LARGE"]},"address":{"~object":["Address",{"city":"Oslo"}]},"customer":{"~object":["Customer",{"name":"Ann","vip":false},["vip"]]},"site":{"~pydantic":["Site","{\"url\":\"https://example.com/\"}"]}}]}],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(19,'ready','reindex','default',0,0,NULL,'b567af2ad4b5dc6268c915e2760a014bb2769fa722247f6076b4b590cc227521',0,0,0,0,NULL,1,0,0,0,1.77245280084918355937e+09,1.77245280084918355937e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[[7],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(20,'ready','echo','mail',5,0,NULL,'weekly',0,0,0,0,NULL,0,0,0,0,1.77245280085022330288e+09,1.77245280085022330288e+09,NULL,1.77253920085022330281e+09,NULL,NULL,NULL,NULL,NULL,'{"retries":2,"timeout":90.0,"metadata":"{\"trace\":{\"~tuple\":[1,2]}}"}',NULL,'',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(21,'ready','echo','default',0,0,NULL,NULL,0,0,0,0,NULL,0,0,0,0,1.7724528008507828712e+09,1.7724528008507828712e+09,NULL,1.77245340085078287124e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["soon stale"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(22,'blocked','echo','default',0,0,NULL,NULL,0,0,0,0,NULL,0,0,0,0,1.77245280085249590868e+09,1.77245280085249590868e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"parents":[9],"regardless":true}',NULL,'[["cleanup"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(23,'ready','pinned','default',0,1,NULL,NULL,0,0,0,0,NULL,1,0,0,0,1772452800.85331,1772452800.85331,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[["slot 1"],{}]',NULL,NULL,NULL);
INSERT INTO "liteq_jobs" VALUES(24,'held','sync','default',0,0,'sync	b',NULL,0,0,0,0,NULL,0,0,0,0,1.77245280085354018208e+09,1.77245280085354018208e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"rule":{"running":1,"starts":10,"window":3600.0}}',NULL,'[["b1"],{}]',NULL,NULL,NULL);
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
INSERT INTO "liteq_links" VALUES(7,5,0);
INSERT INTO "liteq_links" VALUES(7,6,1);
INSERT INTO "liteq_links" VALUES(10,9,0);
INSERT INTO "liteq_links" VALUES(22,9,1);
CREATE TABLE liteq_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "liteq_meta" VALUES('driver','apsw');
INSERT INTO "liteq_meta" VALUES('key_function sync','0527b06fedaa7a8b 0');
INSERT INTO "liteq_meta" VALUES('oldest_code','1');
INSERT INTO "liteq_meta" VALUES('store_id','999ee633076639be316fc05aec9ee6c3');
INSERT INTO "liteq_meta" VALUES('version','2');
CREATE TABLE liteq_nudges (id INTEGER PRIMARY KEY, due_at REAL NOT NULL, gate TEXT, job INTEGER, after_parent INTEGER);
INSERT INTO "liteq_nudges" VALUES(1,1.77245280085249590868e+09,NULL,22,NULL);
INSERT INTO "liteq_nudges" VALUES(2,1.77245280085354018208e+09,'sync	b',NULL,NULL);
CREATE TABLE liteq_paused_queues (queue TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO "liteq_paused_queues" VALUES('reports');
CREATE TABLE liteq_payloads (job INTEGER PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "liteq_payloads" VALUES(20,'[["news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news news "],{}]');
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
INSERT INTO "liteq_schedules" VALUES('hourly',2,'every 3600s','{"job":{"task":"echo","queue":"default","priority":0,"payload":"[[\"hour\"],{}]","pin":0,"extras":{"retries":0,"schedule":"hourly"},"simple":true,"delay":0.0,"run_at":null,"expires_in":null,"expires_at":null,"gate":null,"unique_key":null},"catch_up":"latest","overlap":"skip","jitter":0.0}','944cb608c6092631',NULL,1,NULL,NULL,0,2,0.0,0.0);
INSERT INTO "liteq_schedules" VALUES('nightly',2,'cron 0 3 * * * Europe/Berlin','{"job":{"task":"echo","queue":"default","priority":0,"payload":"[[\"night\"],{}]","pin":0,"extras":{"retries":0,"schedule":"nightly"},"simple":true,"delay":0.0,"run_at":null,"expires_in":null,"expires_at":null,"gate":null,"unique_key":null},"catch_up":"latest","overlap":"skip","jitter":0.0}','944cb608c6092631',1772503200.0,0,1772416800.0,1,0,1,0.0,0.0);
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
CREATE TABLE liteq_starts (id INTEGER PRIMARY KEY, gate TEXT NOT NULL, until REAL NOT NULL, counted_at REAL);
INSERT INTO "liteq_starts" VALUES(1,'sync	a',1.77245640003411602972e+09,1.77245280003418445588e+09);
CREATE TABLE liteq_stats (
    period INTEGER NOT NULL,
    queue TEXT NOT NULL,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (period, queue, task, name)
) WITHOUT ROWID;
INSERT INTO "liteq_stats" VALUES(0,'default','doomed','dead',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','doomed','failed',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','doomed','runs',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','doomed','seconds',3.71129499944800045341e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','doomed','waited',1.8599033355712890625e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','doomed','within 0.005',2.0);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','done',3.0);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','runs',3.0);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','seconds',5.07435999679728411138e-04);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','waited',2.4406909942626953125e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','echo','within 0.005',3.0);
INSERT INTO "liteq_stats" VALUES(0,'default','export','dead',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','export','failed',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','export','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','export','seconds',1.24917599896434694528e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','export','waited',1.5842914581298828125e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','export','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','flaky','failed',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','flaky','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','flaky','seconds',2.13138599974627140909e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','flaky','waited',3.23581695556640625e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','flaky','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','ship','done',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','ship','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','ship','seconds',4.71014000140712596476e-04);
INSERT INTO "liteq_stats" VALUES(0,'default','ship','waited',1.1341571807861328125e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','ship','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','sync','done',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','sync','runs',1.0);
INSERT INTO "liteq_stats" VALUES(0,'default','sync','seconds',6.85409995639929547905e-05);
INSERT INTO "liteq_stats" VALUES(0,'default','sync','waited',3.2253265380859375e-03);
INSERT INTO "liteq_stats" VALUES(0,'default','sync','within 0.005',1.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','done',5.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','failed',4.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','runs',9.0);
INSERT INTO "liteq_stats" VALUES(1772452800,'','','waited',1.348018646240234375e-02);
CREATE TABLE liteq_steps (
    job INTEGER NOT NULL,
    name TEXT NOT NULL,
    finished_at REAL NOT NULL,
    result TEXT,
    PRIMARY KEY (job, name)
);
INSERT INTO "liteq_steps" VALUES(16,'charge',1.77245283003616809847e+09,'{"~tuple":["charged in attempt",1]}');
CREATE TABLE liteq_tags (
    job INTEGER NOT NULL,
    tag TEXT NOT NULL,
    PRIMARY KEY (job, tag)
) WITHOUT ROWID;
INSERT INTO "liteq_tags" VALUES(7,'	5');
INSERT INTO "liteq_tags" VALUES(7,'	6');
INSERT INTO "liteq_tags" VALUES(10,'	9');
INSERT INTO "liteq_tags" VALUES(22,'	9');
CREATE TABLE liteq_task_stats (
    period INTEGER NOT NULL,
    task TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (period, task, name)
) WITHOUT ROWID;
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','dead',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','failed',2.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','ran #14',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','ran #19',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','runs',2.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','waited #0',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'doomed','waited #17',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','ran #0',2.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','ran #8',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','runs',3.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','waited #0',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','waited #13',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'echo','waited #17',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'export','dead',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'export','failed',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'export','ran #15',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'export','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'export','waited #16',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'flaky','failed',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'flaky','ran #18',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'flaky','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'flaky','waited #21',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'ship','ran #9',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'ship','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'ship','waited #15',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'sync','ran #0',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'sync','runs',1.0);
INSERT INTO "liteq_task_stats" VALUES(1772452800,'sync','waited #21',1.0);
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
INSERT INTO "liteq_workers" VALUES('619f125db3ea09',1,1.77245283002887225147e+09,1.77245283002887225147e+09,60.0,1,'{"host":"example","pid":10234,"concurrency":10,"queues":null,"tasks":["doomed","echo","export","flaky","fulfil","pinned","reindex","ship","sync","total"],"isolated_slots":[],"limits":{"sync":"4afdcb0618b5878a"},"renamed":{},"unique":["reindex"],"batches":{},"need_version_2":[]}','',0);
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
INSERT INTO "sqlite_sequence" VALUES('liteq_jobs',25);
COMMIT;
