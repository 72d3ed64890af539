"""The bot's own builder beside plain `eb`, and what a large stack costs it.

    python benchmarks/same_as_eb.py cases FILE.sh...    each needs a `lib.sh` beside it
    python benchmarks/same_as_eb.py seeds FIRST LAST
    python benchmarks/same_as_eb.py collection|install|stats|start

It needs what `.ci/run` installs, and `stats` needs strace.
"""

import pickle
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support import builder_job, random_stacks
from tests.support.beside_eb import differences
from tests.support.builder_job import run_job, written
from tests.support.easystacks import package
from tests.support.paths import PROJECT
from tools.builder.install import Installer
from tools.common import trees

ROUNDS, BATCH = 5, 900


@contextmanager
def directory():
    top = Path(tempfile.mkdtemp(prefix="same-as-eb-"))
    try:
        yield top
    finally:
        trees.remove(top)


def cases(*files):
    for file in files:
        with directory() as top:
            found = differences(Path(file).resolve(), top)
        print(Path(file).name, "differs:" if found else "agrees", *found, flush=True)


def seeds(first, last):
    with directory() as top:
        top.chmod(0o755)  # for the ordinary user
        shutil.copy(PROJECT / "tests/same_as_eb/cases/lib.sh", top)
        for seed in range(int(first), int(last) + 1):
            (top / f"{seed}.sh").write_text(random_stacks.case(seed))
            cases(top / f"{seed}.sh")


def collection():
    paths, refused = builder_job.upstream_easyconfigs(), 0
    for start in range(0, len(paths), BATCH):
        with directory() as top:
            for name, problem in problems_among(top, paths[start : start + BATCH]):
                plain = plain_eb(
                    top, "--missing-modules", name, f"--robot={builder_job.COLLECTION}"
                )
                verdict = "eb fails too" if plain.returncode else "EB GETS THROUGH"
                refused += plain.returncode == 0
                print(f"{name}: {verdict}: {problem[:200]}", flush=True)
    print(f"Of {len(paths)} easyconfigs, the bot refuses {refused} that `eb` gets through.")


def plain_eb(top, *arguments):
    eb = [builder_job.EB, f"--installpath={top}/live", *arguments]
    eb += ["--allow-use-as-root-and-accept-consequences"]
    return subprocess.run(eb, env=builder_job.environment(top), capture_output=True)


def problems_among(top, paths):
    build = builder_job.survey_upstream(top, paths)
    assert not build.staging.cause, build.staging.cause
    return list(builder_job.problems(build).items())


def built(top, files, **options):
    build = run_job(top, written(top, files), builds=True, **options)
    assert any(each.stage == "built" for each in build.installations), (
        top / "job.out"
    ).read_text()[-3000:]
    return build


def put_into_stack(top, names, files):
    for name in names:
        home, module = top / "live/software" / name / "1.0", top / "live/modules/all" / name
        (home / "lib").mkdir(parents=True)
        module.mkdir(parents=True)
        (module / "1.0.lua").write_text(f'setenv("EBROOT{name.upper()}", "{home}")\n')
        for number in range(files):
            (home / "lib" / str(number)).touch()


def timed(act):
    subprocess.run(["sync"], check=True)
    start = time.monotonic()
    act()
    return time.monotonic() - start


def install():
    """50,000 files of 1 to 16 KiB, in 500 directories."""
    make = (
        "import os; [os.mkdir(str(d)) for d in range(500)]; "
        "[open(f'{n // 100}/{n}', 'wb').write(os.urandom(1024 * (1 + n & 15 | 1))) "
        "for n in range(50000)]"
    )
    with directory() as top:
        build = built(top, package("App", run=f'cd %(installdir)s && python3 -c "{make}"'))
        copy = ["sh", "-c", f"cp -a {build.installations[0].directory} {top}/copy && sync"]
        for _ in range(ROUNDS):
            (top / "state").mkdir()
            plain_s = timed(lambda: subprocess.run(copy, check=True))
            bot_s = timed(
                lambda: Installer(top / "state", top / "old", lambda _: None).install(build, "")
            )
            print(f"cp -a and sync {plain_s:.1f} s, the bot {bot_s:.1f} s: {bot_s / plain_s:.2f}")
            for name in "copy", "state", "live":
                (top / name).rename(tempfile.mkdtemp(dir=top))


def stats():
    """Of everything that the job and the label run, and only for paths in the live stack."""
    names = [f"Lib{number}" for number in range(150)]
    more = f"dependencies = {[(name, '1.0') for name in names]}"
    for files in 1, 2000:
        with directory() as top:
            put_into_stack(top, names, files)
            trace = ["strace", "-fqy", "-e", "trace=%%stat", "-o", top / "trace"]
            build = built(top, package("App", more=more), before=trace)
            in_job = (top / "trace").read_text().count(f"{top}/live/")
            (top / "build.pickle").write_bytes(pickle.dumps(build))
            label = (
                "import pathlib, pickle, sys; from tools.builder.install import Installer; "
                "top = pathlib.Path(sys.argv[1]); "
                "build = pickle.loads((top / 'build.pickle').read_bytes())\n"
                "Installer(top, top / 'old', id).install(build, '')"
            )
            subprocess.run([*trace, sys.executable, "-c", label, top], cwd=PROJECT, check=True)
            on_label = (top / "trace").read_text().count(f"{top}/live/")
            print(f"{files} files each: {in_job} in the job, {on_label} on the label", flush=True)


def start():
    """From the start of an easyconfig's build until its `eb` has read its hooks file."""
    for names in 0, 3000:
        times = []
        for _ in range(ROUNDS):
            with directory() as top:
                put_into_stack(top, [f"Lib{number}" for number in range(names)], 0)
                (top / "hooks.py").write_text("print('STARTED', __import__('time').time())")
                build = built(top, package("App"), options=f"--hooks={top}/hooks.py")
                said = (top / "repo/_bot_logs/App-1.0.eb/output.txt").read_text()
                one = build.installations[0]
                started = float(said.partition("STARTED")[2].split()[0])
                eb = partial(plain_eb, top, top / "repo/easyconfigs/App-1.0.eb")
                times.append((started - one.usage.start, one.usage.duration_s, timed(eb)))
        first_s, whole_s, plain_s = map(statistics.median, zip(*times, strict=True))
        print(f"{names} names: `eb` runs after {first_s:.2f} s.", end=" ")
        print(f"The whole build takes {whole_s:.2f} s, and with plain `eb` {plain_s:.2f} s")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
