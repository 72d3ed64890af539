"""After the label, real `eb` finds nothing more to do, unless git and the stack differ."""

from tests.support.builder_bench import BuilderBench
from tests.support.easystacks import BASE, package
from tests.support.services import LMOD, require


def filed(top, name, **more):
    return {f"{top}/{name}-1.0.eb": "".join(package(name, **more).values())}


def test_only_its_own_inputs_make_an_installation_outdated(tmp_path):
    require(LMOD, "lmod")
    require("bwrap", "bubblewrap")
    bench, newer = BuilderBench(tmp_path), filed("2024", "Lib")
    bench.change(filed("2023", "Lib", more="# older") | filed("2023", "Other"), newer)
    assert bench.build() == {"Lib": "built"}
    bench.label()

    # The larger tree has another easyconfig of that name, and the site's `eb` always rebuilds.
    bench.configure(easybuild={"options": "--rebuild"})
    assert bench.status() == {"Lib": "installed"}

    # The pull request takes its change back.
    bench.configure(easybuild={"options": ""})
    bench.push(dict.fromkeys(newer) | {"README.md": "More.\n"})
    assert bench.survey() == {"Lib": "edited"}

    bench.push(BASE)
    assert bench.status("other/repository") == {}
