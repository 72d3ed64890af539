BEGIN TRANSACTION;
CREATE TABLE collected (source TEXT PRIMARY KEY, since INTEGER, until INTEGER);
CREATE TABLE jobs (
            id INTEGER PRIMARY KEY, attempt TEXT NOT NULL, at INTEGER,
            job_id TEXT NOT NULL, job_id_raw TEXT, cluster TEXT, name TEXT, user TEXT,
            account TEXT, "partition" TEXT, qos TEXT, state TEXT, cancelled_by INTEGER,
            exit_status INTEGER, exit_signal INTEGER, submit INTEGER, start INTEGER, "end" INTEGER,
            elapsed_s INTEGER, time_limit_s INTEGER, cpus INTEGER, nodes INTEGER, node_list TEXT,
            gpus INTEGER, gpu_type TEXT, memory_bytes INTEGER, cpu_used_s REAL,
            max_rss_bytes INTEGER, peak_memory_bytes INTEGER, gpu_used_s REAL,
            gpu_memory_bytes INTEGER, step_out_of_memory INTEGER, work_dir TEXT,
            cpu_efficiency REAL, mem_efficiency REAL, gpu_efficiency REAL, time_efficiency REAL,
            wait_s INTEGER, kind TEXT NOT NULL, parent_id TEXT NOT NULL, array_task INTEGER,
            het_offset INTEGER, job_count INTEGER, extra TEXT,
            repository TEXT COLLATE NOCASE, pr INTEGER, node_type TEXT, easyconfigs TEXT,
            directory TEXT
        );
INSERT INTO "jobs" VALUES(1,'1 lab 1798196156',1798196156,'1','1','lab','eessi-bot','root','root','build','normal','FAILED',NULL,0,9,1798196156,1798196157,1798196160,3,86400,1,1,'n1',NULL,NULL,262144000,1.12,378732544,378732544,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_69a8f76f-2c66-4721-80c8-d5d167324e36/run_000/x86_64/amd/zen4/default',3.73333333333333350356e-01,1.44475,NULL,3.47222222222222221921e-05,1,'regular','1',NULL,NULL,1,'','centre/stack',1,'zen4','Hungry-1.0.eb','/site/jobs/2026.12/pr_1/event_69a8f76f-2c66-4721-80c8-d5d167324e36/run_000/x86_64/amd/zen4/default');
INSERT INTO "jobs" VALUES(2,'2 lab 1798196164',1798196164,'2','2','lab','eessi-bot','root','root','build','normal','COMPLETED',NULL,0,0,1798196164,1798196165,1798196171,6,86400,1,1,'n1',NULL,NULL,805306368,2.781,378433536,378433536,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_69a8f76f-2c66-4721-80c8-d5d167324e36/run_000_try2/x86_64/amd/zen4/default',0.4635,4.699249267578125e-01,NULL,6.94444444444444443842e-05,1,'regular','2',NULL,NULL,1,'','centre/stack',1,'zen4','Hungry-1.0.eb','/site/jobs/2026.12/pr_1/event_69a8f76f-2c66-4721-80c8-d5d167324e36/run_000_try2/x86_64/amd/zen4/default');
INSERT INTO "jobs" VALUES(3,'3 lab 1798196174',1798196174,'3','3','lab','eessi-bot','root','root','build','normal','FAILED',NULL,16,0,1798196174,1798196175,1798196177,2,900,1,1,'n1',NULL,NULL,536870912,NULL,NULL,NULL,NULL,NULL,0,'/site/jobs/2026.12/pr_2/event_1e213c17-3afb-44ea-90f4-d7c399bfe4f8/run_000/x86_64/amd/zen4/default',NULL,NULL,NULL,2.22222222222222222029e-03,1,'regular','3',NULL,NULL,1,'','centre/stack',2,'zen4','Broken-1.0.eb','/site/jobs/2026.12/pr_2/event_1e213c17-3afb-44ea-90f4-d7c399bfe4f8/run_000/x86_64/amd/zen4/default');
CREATE UNIQUE INDEX jobs_by_attempt ON jobs (parent_id, attempt);
CREATE INDEX jobs_by_raw_id ON jobs (job_id_raw) WHERE job_id_raw != job_id;
CREATE INDEX jobs_by_time ON jobs (at);
CREATE INDEX jobs_by_user ON jobs (user, at);
CREATE INDEX builds_by_time ON jobs (at) WHERE repository IS NOT NULL;
CREATE INDEX waiting_ranges ON jobs (parent_id) WHERE attempt GLOB 'waiting *';
COMMIT;
PRAGMA application_id = 1161980009;
PRAGMA user_version = 1;
