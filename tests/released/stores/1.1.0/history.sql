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
INSERT INTO "jobs" VALUES(1,'1 lab 1798283063',1798283063,'1','1','lab','eessi-bot','root','root','build','normal','FAILED',NULL,0,9,1798283063,1798283064,1798283067,3,86400,1,1,'n1',NULL,NULL,262144000,8.40000000000000079936e-01,379305984,379305984,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_fb8add31-0188-4e7d-b283-b3beae1ba087/run_000/x86_64/amd/zen4/default',0.28,1.4469375,NULL,3.47222222222222221921e-05,1,'regular','1',NULL,NULL,1,'{"memory_includes_cache": false, "found_outcome": "out of memory"}','centre/stack',1,'zen4','Hungry-1.0.eb','/site/jobs/2026.12/pr_1/event_fb8add31-0188-4e7d-b283-b3beae1ba087/run_000/x86_64/amd/zen4/default');
INSERT INTO "jobs" VALUES(2,'2 lab 1798283074',1798283074,'2','2','lab','eessi-bot','root','root','build','normal','COMPLETED',NULL,0,0,1798283074,1798283074,1798283084,10,86400,1,1,'n1',NULL,NULL,805306368,2.753,379310080,355798016,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_fb8add31-0188-4e7d-b283-b3beae1ba087/run_000_try2/x86_64/amd/zen4/default',0.2753,4.4181696573893231017e-01,NULL,1.15740740740740745157e-04,0,'regular','2',NULL,NULL,1,'{"memory_includes_cache": false}','centre/stack',1,'zen4','Hungry-1.0.eb','/site/jobs/2026.12/pr_1/event_fb8add31-0188-4e7d-b283-b3beae1ba087/run_000_try2/x86_64/amd/zen4/default');
INSERT INTO "jobs" VALUES(3,'3 lab 1798283089',1798283089,'3','3','lab','eessi-bot','root','root','build','normal','FAILED',NULL,16,0,1798283089,1798283089,1798283095,6,900,1,1,'n1',NULL,NULL,536870912,2.053,79417344,55296000,NULL,NULL,0,'/site/jobs/2026.12/pr_2/event_1e2f5b36-6845-498f-82a3-46e6fb459bbc/run_000/x86_64/amd/zen4/default',3.42166666666666674512e-01,0.102996826171875,NULL,6.66666666666666709456e-03,0,'regular','3',NULL,NULL,1,'{"memory_includes_cache": false}','centre/stack',2,'zen4','Broken-1.0.eb','/site/jobs/2026.12/pr_2/event_1e2f5b36-6845-498f-82a3-46e6fb459bbc/run_000/x86_64/amd/zen4/default');
INSERT INTO "jobs" VALUES(4,'5 lab 1798283103',1798283103,'5','5','lab','eessi-bot','root','root','build','normal','COMPLETED',NULL,0,0,1798283103,1798283104,1798283105,1,1800,1,1,'n1',NULL,NULL,262144000,NULL,NULL,NULL,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_05852908-301d-461e-99a9-890d206fbf72/run_000/x86_64/amd/zen4/default',NULL,NULL,NULL,5.55555555555555555073e-04,1,'regular','5',NULL,NULL,1,'{"memory_includes_cache": false}','centre/graph',1,'zen4',NULL,'/site/jobs/2026.12/pr_1/event_05852908-301d-461e-99a9-890d206fbf72/run_000/x86_64/amd/zen4/default');
INSERT INTO "jobs" VALUES(5,'6 lab 1798283106',1798283106,'6','6','lab','eessi-bot','root','root','build','normal','COMPLETED',NULL,0,0,1798283106,1798283106,1798283108,2,900,1,1,'n1',NULL,NULL,536870912,NULL,NULL,NULL,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_05852908-301d-461e-99a9-890d206fbf72/run_000/x86_64/amd/zen4/default/_bot_jobs/1',NULL,NULL,NULL,2.22222222222222222029e-03,0,'regular','6',NULL,NULL,1,'{"memory_includes_cache": false}','centre/graph',1,'zen4','Lib-1.0.eb','/site/jobs/2026.12/pr_1/event_05852908-301d-461e-99a9-890d206fbf72/run_000/x86_64/amd/zen4/default/_bot_jobs/1');
INSERT INTO "jobs" VALUES(6,'7 lab 1798283106',1798283106,'7','7','lab','eessi-bot','root','root','build','normal','COMPLETED',NULL,0,0,1798283106,1798283108,1798283110,2,900,1,1,'n1',NULL,NULL,536870912,NULL,NULL,NULL,NULL,NULL,0,'/site/jobs/2026.12/pr_1/event_05852908-301d-461e-99a9-890d206fbf72/run_000/x86_64/amd/zen4/default/_bot_jobs/2',NULL,NULL,NULL,2.22222222222222222029e-03,2,'regular','7',NULL,NULL,1,'{"memory_includes_cache": false}','centre/graph',1,'zen4','App-1.0.eb','/site/jobs/2026.12/pr_1/event_05852908-301d-461e-99a9-890d206fbf72/run_000/x86_64/amd/zen4/default/_bot_jobs/2');
CREATE UNIQUE INDEX jobs_by_attempt ON jobs (parent_id, attempt);
CREATE INDEX jobs_by_raw_id ON jobs (job_id_raw) WHERE job_id_raw != job_id;
CREATE INDEX jobs_by_time ON jobs (at);
CREATE INDEX jobs_by_user ON jobs (user, at);
CREATE INDEX builds_by_time ON jobs (at) WHERE repository IS NOT NULL;
CREATE INDEX waiting_ranges ON jobs (parent_id) WHERE attempt GLOB 'waiting *';
COMMIT;
PRAGMA application_id = 1161980009;
PRAGMA user_version = 1;
