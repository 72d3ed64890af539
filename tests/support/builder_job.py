"""A job of the bot's own builder, run directly, with real EasyBuild and bubblewrap."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import PROJECT
from tests.support.services import LMOD, NO_DOWNLOADS
from tools.builder import staging
from tools.builder.staged import StagedBuild
from tools.config.model import Config
from tools.easybuild.easystack.wanted import Wanted
from tools.easybuild.touched import Entries
from tools.model import Build, Cause, EasyconfigUsage, Job, PullRef, Staging, Target

COLLECTION = PROJECT / ".cache/collection/easybuild/easyconfigs"
EB = Path(sys.executable).with_name("eb")


def environment(top):
    (top / "home").mkdir(exist_ok=True)
    own = {"PATH": "/usr/bin:/bin", "HOME": str(top / "home"), "LANG": "C.UTF-8"}
    return own | {"LMOD_CMD": LMOD, "EB_PYTHON": sys.executable, **NO_DOWNLOADS}


def written(top, files):
    """The names of the easyconfigs."""
    for name, text in files.items():
        (top / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        (top / "repo" / name).write_text(text)
    return [Path(name).name for name in files]


def run_job(top, names, *, builds=False, arch="x86_64/native", before=(), **easybuild):
    """The build after the first job. The checkout is `top/repo`, and the stack `top/live`."""
    (top / "repo").mkdir(parents=True, exist_ok=True)
    settings = {
        "bot_control": {"command_permission": ["me"]},
        "buildenv": {"jobs_base_dir": top / "jobs"},
        "architecturetargets": {"node_type_map": {"node": {"cpu_subdir": "x86_64/native"}}},
        "easybuild": {"command": str(EB), **easybuild},
    }
    config = Config.model_validate(settings, context={"directory": top})
    arch, _, accelerator = arch.partition(" ")
    target = Target("node", "default", arch, accelerator)
    build = Build(PullRef("site/stack", 1), "me", target, top / "repo", None)
    place = Staging(config.staging_dir / "pr" / "build", top / "live")
    entries = [Wanted(name, name, "rebuild", ()) for name in names]
    asked = Entries(tuple(entries), robot_paths=config.easybuild.robot_paths or "easyconfigs")
    staging.make(config, build, place, asked, {"records": {}, "rollbacks": {}}, (), (), ())
    order = {"part": 0, "easyconfigs": [], "builds_all": builds, "is_parallel": False}
    order |= {"memory_bytes": None, "expected_bytes": {}, "interval_s": None, "tests": []}
    (build.directory / "_bot_order.json").write_text(json.dumps(order))
    with (top / "job.out").open("w") as output:
        command = [*before, "bash", place.directory / staging.SCRIPT]
        env = environment(top) | {"SLURM_JOB_ID": "1", "SLURM_NODELIST": "n1"}
        subprocess.run(command, cwd=build.directory, env=env, stdout=output, stderr=output)
    found = staging.read_survey(place)
    assert found, (top / "job.out").read_text()
    for each in found[1]:
        if outcome := staging.read_outcome(each, Job(build.directory)):
            each.stage, each.digest = outcome.state, outcome.digest
            each.cause = (
                Cause(each.easyconfig, None, story=outcome.problem) if outcome.problem else None
            )
            took_s = outcome.end - outcome.start
            each.usage = EasyconfigUsage(
                each.easyconfig, took_s, None, None, "completed", "", start=outcome.start
            )
    return StagedBuild(1, *found)


def problems(build):
    """By easyconfig."""
    return {each.easyconfig: each.cause.story for each in build.installations if each.cause}


def upstream_easyconfigs():
    return sorted(COLLECTION.glob("?/*/*.eb"))


def one_for_each_easyblock():
    """Without `easyblock`, the software's name chooses one."""
    found = {}
    for path in upstream_easyconfigs():
        named = re.search(r"^easyblock = .(\w+)", path.read_text(), re.MULTILINE)
        found[named[1] if named else path.parent.name] = path
    return list(found.values())


def survey_upstream(top, paths):
    """All other easyconfigs get an empty module, so that the first job looks at these alone."""
    for path in set(upstream_easyconfigs()) - set(paths):
        name = path.parent.name
        module = top / "live/modules/all" / name / f"{path.stem.removeprefix(f'{name}-')}.lua"
        module.parent.mkdir(parents=True, exist_ok=True)
        module.touch()
    return run_job(top, [path.name for path in paths], robot_paths=str(COLLECTION))
