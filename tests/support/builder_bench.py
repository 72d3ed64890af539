"""The bench with real jobs of the bot's own builder. They run EasyBuild, without Slurm."""

import subprocess

from tasks.site.branches import pinned_branch
from tasks.site.targets import native_targets
from tasks.stack.start import add_builds
from tests.support import builder_job
from tests.support.bench import Bench
from tools.builder import staging
from tools.git.run import git
from tools.model import LIVE, Sync


class BuilderBench(Bench):
    def __init__(self, directory, live=None):
        super().__init__(directory, has_script=False)
        self.live = live or directory / "live"
        self.env = builder_job.environment(directory) | {"SLURM_NODELIST": "n1"}
        easybuild = {"command": str(builder_job.EB), "installpath": self.live}
        self.configure(easybuild=easybuild, deploycfg={"deploy_permission": ["alice"]})

    def change(self, base, files):
        """As a new commit on the base branch, and one more on top of that."""
        self.push(base)
        git("branch", "--force", "main", "HEAD", cwd=self.repo)
        self.push(files)

    def survey(self, command="bot: build"):
        """By name, why each would be built. Only the first job runs."""
        self.comment(command)
        self.run_jobs()
        found = self.store.installations.of(self.builds[-1].id)
        if self.builds[-1].is_open:
            self.publish()
            self.comment("bot: cancel")
            self.run(self.inbox)
        for job in self.store.jobs.in_states(*LIVE):
            self.scheduler.show(job.ref, "CANCELLED", node_list=None, elapsed_s=0)
        self.poll()
        self.run(self.reporter, rounds=2)
        return {
            each.easyconfig.removesuffix("-1.0.eb"): each.cause.story if each.cause else each.reason
            for each in found
        }

    def build(self, command="bot: build"):
        """By name, the stage of each."""
        self.comment(command)
        while self.run_jobs():
            pass
        found = self.store.installations.of(self.builds[-1].id)
        return {each.easyconfig.removesuffix("-1.0.eb"): each.stage for each in found}

    def status(self, repo=""):
        """By name, the state of each on the first target, against the newest commit."""
        origin, source = pinned_branch(self.bot, repo or self.forge.ref.repo, "change")
        targets = native_targets(self.config, self.config.node_types)[:1]
        with self.store.transaction():
            (build,) = add_builds(self.bot, origin, source, targets, "alice", Sync(installs=False))
        self.run_jobs()
        rows = staging.read_rows(self.store.builds.get(build.id).staging)
        return {each.easyconfig.removesuffix("-1.0.eb"): each.state for each in rows}

    def run_jobs(self):
        """Those that are queued now. False if there are none."""
        self.run(self.inbox, self.submitter, self.reporter, rounds=2)
        jobs = self.store.jobs.in_states(*LIVE)
        for job in jobs:
            script = self.store.builds.get(job.build_id).staging.directory / staging.SCRIPT
            with (job.directory / f"slurm-{job.name}.out").open("w+") as log:
                env = self.env | {"SLURM_JOB_ID": job.name}
                done = subprocess.run(
                    ["bash", script], cwd=job.directory, env=env, stdout=log, stderr=log
                )
                log.seek(0)
                print(log.read()[-1500:] * bool(done.returncode))
            self.end(job, "FAILED" if done.returncode else "COMPLETED", None)
        self.run(self.reporter, rounds=2)
        return bool(jobs)
