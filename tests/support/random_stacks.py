"""Cases for beside_eb.py from a seed: a graph, a naming scheme, options and permissions."""

import random

_SCHEMES = "EasyBuildMNS", "HierarchicalMNS", "CategorizedHMNS", "CategorizedModuleNamingScheme"
_SITE_OPTIONS = (
    *("--umask=002", "--umask=027", "--set-gid-bit", "--sticky-bit", "--read-only-installdir"),
    *("--module-syntax=Tcl", "--repositorypath=$APPS/archive", "--installpath-modules=$TOP/mods"),
    *("--installpath-software=$TOP/soft", "--subdir-modules=mf", "--suffix-modules-path=every"),
    *("--recursive-module-unload", "--disable-fixed-installdir-naming-scheme", "--ignore-locks"),
    *("--zip-logs=bzip2", "--locks-dir=$TOP/locks", "--set-default-module"),
)
_PERMISSIONS = (
    'chgrp staff "$TOP" && chmod 2775 "$TOP"',
    'setfacl -m d:g:staff:rwx,d:o::--- "$TOP"',
    'mkdir "$TOP/real" && ln -s real "$APPS"',
)
_EXTRAS = (
    "'$ ln bin/* twin'",
    "'$ truncate -s 9M holes'",
    "'$ mkdir -m 700 private && ln -s ../bin private/link'",
    "\"moduleclass = 'math'\"",
    "\"modextravars = {'FOR_A_TEST': '%(installdir)s'}\"",
)
_FIRST = "set-default-module: true", "rebuild: no"
_AGAIN = "rebuild: true", "rebuild: true, module-only: true", "rebuild: true, skip: true"


def case(seed):
    rng = random.Random(seed)
    options = [f"--module-naming-scheme={rng.choice(_SCHEMES)}", "--disable-rpath"]
    options += rng.sample(_SITE_OPTIONS, rng.randint(0, 4))
    names = rng.sample([f"{name}-{version}" for name in "abc" for version in (1, 2)], 3)
    toolchain = rng.choice(["", "-GCCcore-1"])
    lines, loads = {}, {}
    for name in names:
        needs = [each for each in lines if rng.random() < 0.7 and _fit([name, *loads[each]])]
        needs = needs if _fit(e for each in needs for e in loads[each]) else needs[:1]
        loads[name] = {name}.union(*(loads[each] for each in needs))
        kind = rng.choice(["dependencies", "builddependencies"])
        words = [f'"{kind} = {[tuple(each.split("-")) for each in needs]}"']
        words += [f"'$ {each[0]} >>ran'" for each in needs] + rng.sample(_EXTRAS, 2)
        words += ["\"toolchain = {'name': 'GCCcore', 'version': '1'}\""] if toolchain else []
        lines[name] = f"software {name}{toolchain} {' '.join(words)}"
    installed = names[: rng.randint(0, 2)]
    entries = [f"{e}{toolchain}:{rng.choice(_AGAIN)}" for e in installed if rng.random() < 0.5]
    entries += [
        f"{name}{toolchain}" + (f":{rng.choice(_FIRST)}" if rng.random() < 0.4 else "")
        for name in rng.sample(names[len(installed) :], len(names) - len(installed))
    ]
    before = [
        *rng.sample(_PERMISSIONS, rng.randint(0, 2)),
        "software GCCcore-1 \"moduleclass = 'compiler'\"",
        *(lines[name] for name in installed),
        *([f"plain_eb {' '.join(f'{e}{toolchain}.eb' for e in installed)}"] if installed else []),
    ]
    change = [*lines.values(), "list " + " ".join(f"'{each}'" for each in entries)]
    return "\n".join(
        [f'options="{" ".join(options)}"', "before() {", *before, "}", "change() {", *change, "}"]
    )


def _fit(modules):
    """Two versions of one name can't be loaded together."""
    names = [each[0] for each in set(modules)]
    return len(names) == len(set(names))
