"""A repository's scripts in the sandbox, as an ordinary user on a node with an automounter."""

import subprocess
from pathlib import Path

import pytest

from tests.support.images import make_image
from tests.support.s3 import require_from_conda
from tests.support.site import SCRIPTED

# As EESSI's script does: it makes a SIF file, and installs into a FUSE overlay in the container.
WORK = """
work=$(mktemp -d)
mkdir $work/{lower,upper,overlay}
export SINGULARITY_HOME=$PWD:/eessi_bot_job SINGULARITY_BIND=$work:/tmp
singularity -q build $work/image.sif /opt/apptainer/image
overlay="fuse-overlayfs -o lowerdir=/tmp/lower -o upperdir=/tmp/upper -o workdir=/tmp/overlay"
for option in --containall --fakeroot --unsquash; do
  singularity -q exec $option --fusemount "container:$overlay /cvmfs/stack" $work/image.sif \
    sh -c "echo installed >/cvmfs/stack/with$option"
done
ls $work/upper >installed

touch started
until [ -e go ]; do sleep 0.5; done
for place in /auto/{before,named,later} /direct/{before,named,later}; do
  cat $place/name >>read
  touch $place/written
done
true
"""
HOOK = """
import pathlib
def det_submit_opts(job):
    try:
        pathlib.Path("/usr/auto/hook/written").touch()
    except OSError as error:
        pathlib.Path("hook").write_text(error.strerror)
    return job.slurm_opts
"""
AUTOMOUNTER = """
for name in before named later direct-before direct-named direct-later hook; do
  install -d -o bot /srv/nfs/$name
  echo $name >/srv/nfs/$name/name
done
echo '* -fstype=nfs,port=2049 127.0.0.1:/srv/nfs/&' >/etc/auto.indirect
for name in before named later; do
  echo "/direct/$name -fstype=nfs,port=2049 127.0.0.1:/srv/nfs/direct-$name"
done >/etc/auto.direct
printf '%s\\n' {/auto,/usr/auto}' /etc/auto.indirect' '/- /etc/auto.direct' >/etc/auto.master
systemctl restart autofs
cat /auto/before/name /direct/before/name
"""


@pytest.fixture(scope="module")
def left(vm, tmp_path_factory):
    """The lines of the files that the job has left, by name."""
    conda = Path(require_from_conda("apptainer", "apptainer")).resolve().parents[1]
    top = tmp_path_factory.mktemp("apptainer")
    make_image(top / "image", "sh", str(conda / "bin/fuse-overlayfs"))
    # Conda's programs find their libraries beside themselves.
    for library in (top / "image").rglob("libfuse3*"):
        (top / "image/usr/lib").mkdir(exist_ok=True)
        (top / "image/usr/lib" / library.name).write_bytes(library.read_bytes())
    programs = [f"bin/{each.name}" for each in conda.glob("bin/*squash*")]
    programs += ["bin/apptainer", "bin/singularity", "bin/fuse-overlayfs", "libexec/apptainer"]
    libraries = [f"lib/{each.name}" for each in conda.glob("lib/*.so*")]
    tar = ["tar", "-cf", vm.share / "apptainer.tar", "-C", top, "image", "-C", conda]
    subprocess.run([*tar, "etc/apptainer", "var/apptainer", *programs, *libraries], check=True)
    vm.run("mkdir -p /opt/apptainer; tar -xf /share/apptainer.tar -C /opt/apptainer", "root")
    vm.run(AUTOMOUNTER, "root")
    files = SCRIPTED | {"work.sh": WORK, "det_submit_opts.py": HOOK}
    for name, text in files.items():
        (vm.share / "confined" / name).parent.mkdir(parents=True, exist_ok=True)
        (vm.share / "confined" / name).write_text(getattr(text, "text", text))

    said = vm.run("""cd $(mktemp -dp ~); cp -r /share/confined/. .; chmod +x bot/*
        git init -q -b main; git add .; git -c user.name=a -c user.email=a@b commit -qm stack
        export PATH=$PATH:/opt/apptainer/bin NAMED=/auto/named:/direct/named
        eessi-bot try --no-profile --slurm-params=--mem=1G &
        until started=$(find -name started | grep .); do kill -0 $!; sleep 1; done
        cd ${started%/*}; cat /auto/later/name /direct/later/name; touch go
        wait $!; cat slurm-*.out
        find /srv/nfs -name written >written
        cp installed read written hook /share""")

    assert "without a sandbox" not in said
    names = "installed", "read", "written", "hook"
    return {name: (vm.share / name).read_text().splitlines() for name in names}


def test_a_script_installs_through_apptainer_and_a_fuse_overlay(left):
    assert left["installed"] == ["with--containall", "with--fakeroot", "with--unsquash"]


def test_an_automounter_brings_what_is_named_and_nothing_to_write_in(left):
    assert left["read"] == ["before", "named", "direct-before", "direct-named"]
    assert left["written"] == []
    assert left["hook"] == ["No such file or directory"]
