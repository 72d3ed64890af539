"""Sized cores against fixed ones, with real Slurm, real EasyBuild and real compilations.

    python benchmarks/sized_cores.py [CPU_SECONDS_OF_EACH [ROUNDS]]

The sources are generated. The programs form a chain, so that only one job runs at a time and each
is on the critical path. It needs two idle cores.
"""

import hashlib
import io
import os
import resource
import statistics
import subprocess
import sys
import tarfile
from collections import defaultdict

from bot_speed import new_site, own_cluster  # it makes `tests` importable
from graph_builds import timed_build

from tests.support.easystacks import BASE, listing
from tests.support.site import node_types

CORES, FILES = 2, 24
COMPILE = "gcc -O2 -c"
# By name: whether it can use several cores.
PROGRAMS = {"OneFile": False, "Many": True, "Limited": False, "More": True, "InOrder": False}
FUNCTION = """
double f{0}(double *a, const double *b, int n) {{
    double sum = {0};
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {{
            for (int k = 0; k < 4; k++) a[i * n + j] += b[j * n + k] * (k + {0}.5);
            sum += a[i * n + j] > sum ? a[j] / (i + {0} + 1) : b[i] - j;
        }}
    return sum;
}}
"""


def functions(first, count):
    return "".join(FUNCTION.format(number) for number in range(first, first + count))


def functions_per_second():
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    words = [*COMPILE.split(), "-xc", "-", "-o", os.devnull]
    subprocess.run(words, input=functions(0, 200), text=True, check=True)
    return 200 / (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before)


def sources(name, count):
    parts = 1 if name == "OneFile" else FILES
    files = {f"p{n}.c": functions(n * count, count // parts) for n in range(parts)}
    objects = " ".join(f"p{n}.o" for n in range(parts))
    rules = [f"{name}: {objects}\n\tgcc -o $@ main.c $^", f"%.o: %.c\n\t{COMPILE} $<"]
    if name == "InOrder":
        rules += [f"p{n}.o: p{n - 1}.o" for n in range(1, parts)]
    files |= {"main.c": "int main(void) { return 0; }\n", "Makefile": "\n".join([*rules, ""])}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def stack(count):
    files, needs = {}, []
    for name in PROGRAMS:
        files[f"sources/{name}.tar.gz"] = archive = sources(name, count)
        files[f"easyconfigs/{name}-1.0.eb"] = f"""\
easyblock = 'MakeCp'
name = {name!r}
version = '1.0'
homepage = 'https://example.org'
description = 'A program for a benchmark'
toolchain = SYSTEM
sources = ['{name}.tar.gz']
checksums = [{hashlib.sha256(archive).hexdigest()!r}]
builddependencies = {needs!r}
{"maxparallel = 1" * (name == "Limited")}
files_to_copy = [([{name!r}], 'bin')]
sanity_check_paths = {{'files': ['bin/{name}'], 'dirs': []}}
moduleclass = 'tools'
"""
        needs = [(name, "1.0")]
    return files | listing(name)


def held(site):
    """The cores and seconds of the latest build's jobs, by program. The first job has no name."""
    jobs = site.query(
        "SELECT name, coalesce(easyconfig, '') FROM jobs LEFT JOIN installations ON job = jobs.id"
        " WHERE jobs.build = (SELECT max(id) FROM builds) ORDER BY jobs.id"
    )
    found = {}
    for job, easyconfig in jobs:
        line = site.slurm.run("sacct", "-nXP", "-o", "AllocCPUS,ElapsedRaw", "-j", job)
        found[easyconfig.partition("-")[0]] = tuple(map(int, line.split("|")))
    return found


def measure(site, files, mode):
    site.configure(sizing={"mode": mode})
    # Another pull request reuses nothing.
    comment, took_s = timed_build(site, site.open_pr(files))
    assert f": {len(PROGRAMS)} built." in comment.body, comment.body
    jobs = held(site)
    told = (f"{name or 'first job'} {cores} x {s} s" for name, (cores, s) in jobs.items())
    print(f"{mode}: {took_s:.0f} s; {', '.join(told)}", flush=True)
    core_s = {name: cores * seconds for name, (cores, seconds) in jobs.items()}
    parallel_s = sum(core_s[name] for name in PROGRAMS if PROGRAMS[name])
    return {
        "Core-seconds of the serial programs": sum(map(core_s.get, PROGRAMS)) - parallel_s,
        "Core-seconds of the parallel programs": parallel_s,
        "Core-seconds of the whole build": sum(core_s.values()),
        "Time": took_s,
    }


def compare(slurm, cpu_s=10, rounds=2):
    files, figures = stack(round(cpu_s * functions_per_second())), defaultdict(list)
    with new_site(slurm, large_repository=False) as site:
        # This cluster does not hold a job to its cores, so one core would be as good as two.
        usable = " ".join(map(str, sorted(os.sched_getaffinity(0))))
        script = site.directory / "pin.sh"
        script.write_text(
            f'taskset -pc "$(echo {usable} | cut -d" " -f"1-$SLURM_CPUS_ON_NODE" | tr " " ,)" $$\n'
        )
        site.configure(
            architecturetargets=node_types(zen4=f"--cpus-per-task={CORES} --mem=2G"),
            buildenv={"site_config_script": script},
        )
        site.repo = site.github.create_repo("centre/plain", BASE)
        for mode in ["off", "apply"] * rounds:
            for what, value in measure(site, files, mode).items():
                figures[what].append(value)
    for what, values in figures.items():
        fixed, sized = statistics.mean(values[::2]), statistics.mean(values[1::2])
        print(f"{what}: {fixed:.0f} fixed, {sized:.0f} sized, {sized / fixed - 1:+.1%}")


if __name__ == "__main__":
    if not all(map(str.isdigit, sys.argv[1:])) or sys.argv[3:]:
        raise SystemExit(__doc__)
    with own_cluster() as cluster:
        compare(cluster, *map(int, sys.argv[1:]))
