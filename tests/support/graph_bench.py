"""The bench for the bot's own builder. What its jobs would write is written here."""

import json

from tests.support.bench import Bench
from tests.support.easystacks import listing
from tools.model import LIVE

DIAMOND = {"Base": [], "Left": ["Base"], "Right": ["Base"], "App": ["Left", "Right"]}


class GraphBench(Bench):
    def __init__(self, directory):
        super().__init__(directory, has_script=False)
        self.push(listing("App"))

    def go(self, rounds=2):
        self.run(self.inbox, self.submitter, self.reporter, rounds=rounds)

    def survey(self, needs=DIAMOND, command="bot: build"):
        self.comment(command)
        self.go()
        self.write_survey(needs)
        self.end(self.live[""])
        self.go()

    def write_survey(self, needs, build=None):
        staging = (build or self.build).staging.directory
        builds = [
            {"easyconfig": name, "needs": its, "reason": "dependency", "module": name, "key": name}
            | {"directory": str(staging / name)}
            for name, its in needs.items()
        ]
        installed = [] if needs else ["App-1.0.eb"]
        (staging / "plan.json").write_text(json.dumps({"builds": builds, "installed": installed}))

    def write_outcome(self, job, name, state, output="", start=1, end=2):
        written = {
            "state": state,
            "part": job.id,
            "start": start,
            "end": end * (state != "building"),
        }
        staging = self.store.builds.get(job.build_id).staging.directory
        (staging / f"{name}.json").write_text(json.dumps(written))
        (job.directory / "_bot_logs" / name).mkdir(parents=True, exist_ok=True)
        if output:
            (job.directory / "_bot_logs" / name / "output.txt").write_text(output)

    def finish(self, names, state="COMPLETED", fields=(), **outcomes):
        job = self.live[names]
        for name, outcome in (outcomes or {names: "built"}).items():
            self.write_outcome(job, name, outcome)
        result = "SUCCESS" if state == "COMPLETED" else None
        self.end(job, state, result, **{"memory_bytes": 2**30, **dict(fields)})
        self.go()
        self.settle_cancels()

    def settle_cancels(self):
        for job in self.store.jobs.in_states(*LIVE):
            if job.cancel:
                self.scheduler.show(job.ref, "CANCELLED", node_list=None, elapsed_s=0)
        self.poll()
        self.go()

    @property
    def build(self):
        return self.builds[-1]

    @property
    def live(self):
        return {" ".join(job.work.easyconfigs): job for job in self.store.jobs.in_states(*LIVE)}

    @property
    def stages(self):
        return {each.easyconfig: each.stage for each in self.store.installations.of(self.build.id)}

    def after(self, name):
        names = {job.ref.id: each for each, job in self.live.items()}
        ids = self.scheduler.jobs[self.live[name].ref].get("dependency", "").split(":")[1:]
        return [names.get(each, "over") for each in ids]
