"""The bot's stages in this process, a step at a time, with real git and a real store.

The scheduler is a fake, for failures that Slurm can't be made to show quickly.
"""

import itertools
import time
from dataclasses import replace

from tasks.bot import Bot
from tasks.builds.advance import build_queue
from tasks.builds.submitter import submit_queue
from tasks.intake.events import cancel_queue, event_queue
from tasks.jobs.report import report_queue
from tasks.jobs.watch import Watcher
from tasks.posts.publish import Publisher
from tests.support.site import visible_text
from tools.config.model import Config
from tools.forge.events import Commented, Labeled
from tools.forge.local import LocalBranch
from tools.forge.pace import Pace
from tools.git.run import git
from tools.model import JobRef
from tools.scheduler.base import Observation
from tools.slurm.gathering import Gathering
from tools.slurm.record import JobRecord
from tools.slurm.sinfo import Limits
from tools.slurm.states import is_final
from tools.store.store import Store


class FakeScheduler:
    has_steps = True

    def __init__(self):
        self.jobs, self.seen, self.released, self.cancelled = {}, {}, [], []
        # By method: the errors that its next calls raise.
        self.errors = {"submit": [], "answer": [], "find": [], "release": []}
        self.knows_its_jobs, self.measures = True, Gathering()

    def _fail(self, method):
        if self.errors[method]:
            raise self.errors[method].pop(0)

    def submit(self, script, options, directory, *arguments):
        self._fail("submit")
        job = JobRef(str(len(self.jobs) + 1), directory)
        self.jobs[job] = {option.name: option.value for option in options}
        self._fail("answer")
        return job

    def find(self, directory, options, since):
        self._fail("find")
        return next((job for job in self.jobs if job.directory == directory), None)

    def release(self, job, options):
        self._fail("release")
        self.released.append(job.id)

    def cancel(self, job):
        self.cancelled.append(job.id)
        return self.knows_its_jobs

    def show(self, job, state, seen=(), **fields):
        """Have the next polls say this about the job."""
        fields = {"node_list": None if state == "PENDING" else "n1", "elapsed_s": 60} | fields
        over = is_final(state)
        usual = Observation(JobRecord(job.id, state=state, **fields), over=over, settled=over)
        self.seen[job] = replace(usual, **dict(seen))

    def poll(self, jobs, since):
        return {job: self.seen[job] for job in jobs if job in self.seen}

    def limits(self, options):
        return Limits(cpus=8, memory_bytes=2**36)

    def gathering(self, cluster=""):
        return self.measures

    def profiler_problem(self, *, merged_here):
        return "it is a fake"


class Bench:
    def __init__(self, directory, has_script=True):
        self.directory, self.repo = directory, directory / "repo"
        self.repo.mkdir()
        git("init", "--quiet", cwd=self.repo)
        self._commit(
            {"README.md": "A stack.\n"} | ({"bot/build.sh": "true\n"} if has_script else {})
        )
        git("checkout", "--quiet", "-b", "change", cwd=self.repo)
        self._ids = itertools.count(1)
        self.scheduler, self.store = FakeScheduler(), Store(directory / "jobs" / ".state")
        self.settings = {}
        self.configure(
            bot_control={"command_permission": ["alice"]},
            buildenv={"jobs_base_dir": directory / "jobs", "min_free_space": 0},
            architecturetargets={"node_type_map": {"zen4": {"cpu_subdir": "zen4"}}},
            profiling={"mode": "off"},
            reports={"summary": "off"},
        )
        self.push({"notes.txt": "A change.\n"})

    def configure(self, **sections):
        for name, keys in sections.items():
            self.settings[name] = self.settings.get(name, {}) | keys
        self.config = Config.model_validate(self.settings)

    def push(self, files):
        """Before the first comment."""
        self._commit(files)
        self.forge = LocalBranch(self.repo, "main", self.directory)
        self.forge.set_status, self._statuses = self._set_status, {}
        self.start()

    def start(self):
        self.bot = Bot(lambda: self.config, self.store, self.forge, self.scheduler)
        self.inbox, self.canceller = event_queue(self.bot), cancel_queue(self.bot)
        self.submitter, self.reporter = submit_queue(self.bot), report_queue(self.bot)
        self.advancer = build_queue(self.bot)

    def _commit(self, files):
        """None deletes a file."""
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).unlink() if text is None else (self.repo / name).write_text(text)
        git("add", "--all", cwd=self.repo)
        git("commit", "--quiet", "--message=A change", cwd=self.repo)

    def comment(self, text, by="alice"):
        number = next(self._ids)
        self.store.inbox.add(str(number), Commented(self.forge.ref, by, number, text, time.time()))

    def run(self, *queues, rounds=1):
        """Until they and the builds have no more work. A round begins with all waits over."""
        for _ in range(rounds):
            for table in ("events", "jobs"):
                self.store.database.execute(f"UPDATE {table} SET not_before = 0")
            self.store.database.execute("UPDATE agenda SET due_at = 0 WHERE due_at")
            while any(queue() for queue in (self.advancer, *queues)):
                pass

    def submit(self, text="bot: build"):
        """The first job of the newest build."""
        self.comment(text)
        self.run(self.inbox, self.submitter)
        return self.jobs[-1]

    def poll(self):
        Watcher(self.bot).poll()

    def end(self, job, state="COMPLETED", result="SUCCESS", **fields):
        if result:
            job.files.result.write_text(f"[RESULT]\nstatus = {result}\n")
        self.scheduler.show(job.ref, state, **fields)
        self.poll()

    def backdate(self, field):
        self.store.database.execute(
            f"UPDATE jobs SET data = json_replace(data, '$.{field}', 1)"
            f" WHERE json_extract(data, '$.{field}')"
        )

    @property
    def builds(self):
        return self.store.builds.of(self.forge.ref)

    @property
    def jobs(self):
        """The first of each build."""
        return [self.store.jobs.first_of(build.id) for build in self.builds]

    @property
    def states(self):
        return [str(job.state) for job in self.jobs]

    @property
    def results(self):
        return [str(build.result(self.config.deploycfg.require_tests)) for build in self.builds]

    def label(self, by="alice"):
        head = self.forge.pull_request(self.forge.ref).head_sha
        self.store.inbox.add(str(next(self._ids)), Labeled(self.forge.ref, by, "bot:deploy", head))
        self.run(event_queue(self.bot, ("labeled",)))

    @property
    def statuses(self):
        """By name: the state and the text."""
        self.publish()
        return self._statuses

    def publish(self):
        """Each post with a new publisher, which has no reason to wait between two edits."""
        self.run(lambda: Publisher(self.bot, Pace.unlimited()).step())

    def _set_status(self, pr, sha, *, context, state, description, url):
        self._statuses[context.removeprefix("eessi-bot/")] = state, description
        return True

    @property
    def comments(self):
        self.publish()
        return [visible_text(each) for each in self.forge.comments(self.forge.ref)]


def targets(count, extra=""):
    """A comment with a line for each."""
    return "\n".join(f"bot: build on:arch=zen4 for:arch=t{n} {extra}" for n in range(count))
