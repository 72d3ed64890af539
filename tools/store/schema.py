"""The store's tables, as the steps that lead from each version to the next."""

from tools.common.sqlite import Migrations
from tools.store.version_3 import split_builds
from tools.store.version_3.stack_log import fill_stack_log

MIGRATIONS: Migrations = [
    [
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL UNIQUE,
            delivery TEXT NOT NULL,
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            kind TEXT NOT NULL,
            data TEXT NOT NULL,
            received_at REAL NOT NULL,
            state TEXT NOT NULL DEFAULT 'waiting',
            failed_tries INTEGER NOT NULL DEFAULT 0,
            not_before REAL NOT NULL DEFAULT 0,
            retries INTEGER NOT NULL DEFAULT 0,
            error TEXT NOT NULL DEFAULT ''
        )""",
        "CREATE INDEX events_waiting ON events (repo, pr, id) WHERE state = 'waiting'",
        "CREATE INDEX events_failed ON events (id) WHERE state = 'failed'",
        "CREATE INDEX events_by_pr ON events (repo, pr, kind)",
        "CREATE INDEX events_in_trouble ON events (id) WHERE state != 'done' AND error != ''",
        """CREATE TABLE commands (
            event INTEGER NOT NULL REFERENCES events,
            line INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            PRIMARY KEY (event, line)
        )""",
        """CREATE TABLE builds (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            state TEXT NOT NULL,
            not_before REAL NOT NULL,
            in_history INTEGER NOT NULL DEFAULT 0,
            data TEXT NOT NULL
        )""",
        "CREATE INDEX builds_by_state ON builds (state, in_history)",
        "CREATE INDEX builds_by_pr ON builds (repo, pr)",
        """CREATE TABLE summaries (
            build INTEGER PRIMARY KEY REFERENCES builds,
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            node_type TEXT NOT NULL,
            standing TEXT NOT NULL,
            words TEXT NOT NULL,
            ended_at REAL,
            core_s REAL, lost_core_s REAL, measured_core_s REAL, used_core_s REAL,
            measured_byte_s REAL, peak_byte_s REAL,
            sized INTEGER, saved_byte_s REAL, forgone_byte_s REAL,
            undersized INTEGER, undersized_byte_s REAL, undersized_core_s REAL
        )""",
        "CREATE INDEX summaries_by_standing ON summaries (standing)",
        "CREATE INDEX summaries_by_node_type ON summaries (node_type)",
        "CREATE INDEX summaries_by_end ON summaries (ended_at)",
        """CREATE TABLE posts (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL UNIQUE,
            data TEXT NOT NULL,
            urgency INTEGER NOT NULL,
            wanted INTEGER NOT NULL DEFAULT 1,
            published INTEGER NOT NULL DEFAULT 0,
            attempted REAL NOT NULL DEFAULT 0,
            failed_tries INTEGER NOT NULL DEFAULT 0,
            not_before REAL NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX posts_waiting ON posts (urgency DESC, id) WHERE wanted > published",
        "CREATE TABLE cursors (name TEXT PRIMARY KEY, at REAL NOT NULL)",
        "CREATE TABLE pause (since REAL NOT NULL, reason TEXT NOT NULL)",
        """CREATE TABLE meters (
            name TEXT NOT NULL,
            labels TEXT NOT NULL,
            value REAL NOT NULL,
            PRIMARY KEY (name, labels)
        )""",
        """CREATE TABLE measurements (
            id INTEGER PRIMARY KEY,
            build INTEGER NOT NULL REFERENCES builds,
            data TEXT NOT NULL
        )""",
    ],
    [
        """CREATE TABLE repositories (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL COLLATE NOCASE,
            name TEXT NOT NULL
        )""",
        "CREATE INDEX repositories_by_key ON repositories (key)",
    ],
    [
        "ALTER TABLE builds RENAME TO old_builds",
        "DROP INDEX builds_by_pr",
        # A build has either `pr` or `branch`. `command` is the name of its `event_` directory.
        """CREATE TABLE builds (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            repo TEXT NOT NULL,
            pr INTEGER,
            branch TEXT,
            command TEXT NOT NULL,
            is_open INTEGER NOT NULL,
            data TEXT NOT NULL
        )""",
        "CREATE INDEX builds_by_origin ON builds (repo, pr, branch)",
        "CREATE INDEX builds_by_pr ON builds (pr)",
        "CREATE INDEX builds_open ON builds (id) WHERE is_open",
        # `news` counts the changes of a build's jobs. Without `due_at`, it waits for the next one.
        # They change often, and in the build's own row SQLite would write all of that each time.
        """CREATE TABLE agenda (
            build INTEGER PRIMARY KEY,
            news INTEGER NOT NULL DEFAULT 0,
            due_at REAL DEFAULT 0
        )""",
        """CREATE TRIGGER put_on_agenda AFTER INSERT ON builds BEGIN
            INSERT INTO agenda (build) VALUES (new.id); END""",
        # A job is open until its build has taken in its end.
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            build INTEGER NOT NULL REFERENCES builds,
            state TEXT NOT NULL,
            not_before REAL NOT NULL,
            name TEXT NOT NULL,
            is_open INTEGER NOT NULL DEFAULT 1,
            in_history INTEGER NOT NULL DEFAULT 0,
            data TEXT NOT NULL
        )""",
        "CREATE INDEX jobs_by_state ON jobs (state, in_history)",
        "CREATE INDEX jobs_by_build ON jobs (build)",
        "CREATE INDEX jobs_open ON jobs (build, state) WHERE is_open",
        "CREATE INDEX jobs_by_name ON jobs (name)",
        """CREATE TABLE installations (
            id INTEGER PRIMARY KEY,
            build INTEGER NOT NULL REFERENCES builds,
            easyconfig TEXT NOT NULL,
            stage TEXT NOT NULL,
            job INTEGER NOT NULL,
            batch INTEGER NOT NULL,
            duration_s REAL NOT NULL,
            data TEXT NOT NULL
        )""",
        "CREATE INDEX installations_by_name ON installations (build, easyconfig)",
        "CREATE INDEX installations_by_stage ON installations (build, stage, job, batch)",
        "CREATE INDEX installations_by_job ON installations (job) WHERE job",
        """CREATE TABLE needs (
            build INTEGER NOT NULL,
            easyconfig TEXT NOT NULL,
            needed_by INTEGER NOT NULL REFERENCES installations,
            PRIMARY KEY (build, easyconfig, needed_by)
        ) WITHOUT ROWID""",
        # A module's current entry is the one that says what the stack has now.
        """CREATE TABLE stack_log (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            stack TEXT NOT NULL,
            module TEXT NOT NULL,
            repo TEXT NOT NULL,
            pr INTEGER,
            is_current INTEGER NOT NULL DEFAULT 1,
            data TEXT NOT NULL
        )""",
        "CREATE INDEX stack_log_by_module ON stack_log (stack, module)",
        "CREATE INDEX stack_log_by_pr ON stack_log (repo, pr)",
        """CREATE TABLE closed_pulls (
            repo TEXT NOT NULL,
            pr INTEGER NOT NULL,
            is_merged INTEGER NOT NULL,
            event INTEGER NOT NULL,
            easyconfigs TEXT NOT NULL,
            PRIMARY KEY (repo, pr)
        ) WITHOUT ROWID""",
        """CREATE TABLE stack_views (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,
            stack TEXT NOT NULL,
            data TEXT NOT NULL
        )""",
        """CREATE TABLE stack_rows (
            view INTEGER NOT NULL REFERENCES stack_views,
            easyconfig TEXT NOT NULL,
            module TEXT NOT NULL,
            state TEXT NOT NULL,
            note TEXT NOT NULL,
            is_listed INTEGER NOT NULL,
            is_to_be_built INTEGER NOT NULL
        )""",
        "CREATE INDEX stack_rows_by_view ON stack_rows (view, module)",
        """CREATE TABLE stack_requests (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            data TEXT NOT NULL,
            answer TEXT
        )""",
        """CREATE TABLE follow_ups (
            id INTEGER PRIMARY KEY,
            build INTEGER NOT NULL,
            problem TEXT NOT NULL DEFAULT '',
            data TEXT NOT NULL
        )""",
        split_builds,
        fill_stack_log,
        # `unmet` counts what it needs that is not staged, so that the ready ones are found at once.
        "ALTER TABLE installations ADD COLUMN unmet INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE installations ADD COLUMN tests TEXT NOT NULL DEFAULT ''",
        "CREATE INDEX to_test ON installations (build, tests, stage) WHERE tests > ''",
        """CREATE INDEX installations_ready ON installations (build, batch)
            WHERE stage = 'waiting' AND job = 0 AND unmet <= 0""",
        """CREATE TRIGGER count_unmet AFTER UPDATE OF stage ON installations
            WHEN new.stage = 'built' AND old.stage != 'built' BEGIN
            UPDATE installations SET unmet = unmet - 1 WHERE id IN (
                SELECT needed_by FROM needs WHERE build = new.build AND easyconfig = new.easyconfig
            ); END""",
        "DROP TABLE summaries",
        "ALTER TABLE measurements RENAME TO old_measurements",
        """CREATE TABLE measurements (
            id INTEGER PRIMARY KEY,
            job INTEGER NOT NULL REFERENCES jobs,
            data TEXT NOT NULL
        )""",
        "INSERT INTO measurements SELECT id, build, data FROM old_measurements",
        "DROP TABLE old_measurements",
        "DROP TABLE old_builds",
        "DELETE FROM cursors WHERE name = 'search words up to build'",
        "ALTER TABLE posts ADD COLUMN digest TEXT NOT NULL DEFAULT ''",
        """UPDATE commands SET outcome = json_set(outcome, '$.kind', 'no match')
            WHERE json_extract(outcome, '$.kind') = 'not for us'
            AND json_extract(outcome, '$.reply') != 'This is meant for another instance.'""",
        # These two are derived. A later migration may empty both, and `Tables` fills them again.
        """CREATE TABLE listings (
            build INTEGER PRIMARY KEY REFERENCES builds,
            repo TEXT NOT NULL,
            pr INTEGER,
            node_type TEXT NOT NULL,
            result TEXT NOT NULL,
            result_without_tests TEXT NOT NULL,
            ended_at REAL,
            jobs INTEGER DEFAULT 0, core_s REAL DEFAULT 0, byte_s REAL DEFAULT 0,
            lost_core_s REAL DEFAULT 0, measured_core_s REAL DEFAULT 0, used_core_s REAL DEFAULT 0,
            measured_byte_s REAL DEFAULT 0, peak_byte_s REAL DEFAULT 0,
            sized INTEGER DEFAULT 0, saved_byte_s REAL DEFAULT 0, forgone_byte_s REAL DEFAULT 0,
            undersized INTEGER DEFAULT 0,
            undersized_byte_s REAL DEFAULT 0, undersized_core_s REAL DEFAULT 0,
            words TEXT NOT NULL
        )""",
        "CREATE INDEX listings_by_result ON listings (result)",
        "CREATE INDEX listings_by_node_type ON listings (node_type)",
        "CREATE INDEX listings_by_end ON listings (ended_at)",
        """CREATE TABLE waste (
            build INTEGER NOT NULL,
            software TEXT NOT NULL,
            idle_core_s REAL NOT NULL,
            unused_byte_s REAL NOT NULL,
            lost_core_s REAL NOT NULL,
            PRIMARY KEY (build, software)
        ) WITHOUT ROWID""",
    ],
]
VERSION = len(MIGRATIONS)
