"""One comment builds every target, since each start of the bot takes long here."""

import html
import re

import pytest

from tests.support.site import SCRIPTED

HOLD = """import os, sys, time
held = b"x" * (int(sys.argv[1]) << 20)
children = 0
while children < int(sys.argv[2]) and os.fork():
    children += 1
time.sleep(float(sys.argv[3]))
"""
# Under emulation the sampler's budget allows a sample only every 5 to 25 seconds.
WORK = """
case $(sed -n 's/^software_subdir = //p' cfg/job.cfg) in
  forks) python3 hold.py 200 12 30 ;;
  shm) head -c 400M /dev/zero >/dev/shm/$$; sleep 35; rm /dev/shm/$$ ;;
  cache) head -c 800M /dev/zero >large; sleep 15; rm large ;;
  survivor) python3 hold.py 600 0 1; sleep 30 ;;
  small) python3 hold.py 100 0 30 ;;
  large) python3 hold.py 300 0 30 ;;
esac
"""
TARGETS = {
    "forks": "submit_args:--mem=400M",
    "shm": "submit_args:--mem=3G",
    "cache": "submit_args:--mem=512M",
    "survivor": "submit_args:--mem=300M",
    "small": "submit_args:--mem=500M submit_args:--time=10 pack:on",
    "large": "submit_args:--mem=500M submit_args:--time=10 pack:on",
}


@pytest.fixture(scope="module")
def comments(vm):
    """As plain text: each job's by its target, and the others under "replies"."""
    for name, text in (SCRIPTED | {"hold.py": HOLD, "work.sh": WORK}).items():
        (vm.share / "stack" / name).parent.mkdir(parents=True, exist_ok=True)
        (vm.share / "stack" / name).write_text(getattr(text, "text", text))
    lines = (f"bot: build on:arch=forks for:arch={name} {more}" for name, more in TARGETS.items())
    (vm.share / "comment").write_text("\n".join(lines))
    vm.limit("MaxSubmitJobsPerUser=3")
    vm.run("""cd $(mktemp -dp ~); cp -r /share/stack/. .; chmod +x bot/*
        git init -q -b main; git add .; git -c user.name=a -c user.email=a@b commit -qm stack
        eessi-bot try --comment "$(</share/comment)" || true
        cp eessi-bot-try/*/{report.html,*.png} /share""")
    vm.limit("MaxSubmitJobsPerUser=-1")
    found = {}
    for article in (vm.share / "report.html").read_text().split("<article>")[1:]:
        text = " ".join(html.unescape(re.sub("<[^>]*>", " ", article)).split())
        target = re.search(r"Building for: (\w+)", text)
        name = target[1] if target else "replies"
        found[name] = found.get(name, "") + text
    return found


@pytest.mark.parametrize(
    ("target", "least", "most"),
    [
        ("forks", 200, 250),
        ("shm", 400, 430),
        ("cache", 0, 50),
        ("small", 100, 140),
        ("large", 300, 340),
    ],
)
def test_memory_is_what_the_kernel_would_kill_for(comments, target, least, most):
    assert least < float(re.search(r"Memory ([\d.]+) MiB at peak ", comments[target])[1]) < most
    assert "✅ Built" in comments[target] and "is safer" not in comments[target]


def test_a_build_that_survives_a_kill_is_built_with_a_warning(comments):
    said = comments["survivor"]

    assert re.search("⚠️ Built in .*, but a process was killed for lack of memory", said)
    assert "--mem=768M is safer" in said and "stopped" not in said


def test_builds_wait_for_the_submit_quota(vm, comments):
    assert comments.keys() == {*TARGETS, "replies"}
    assert "no longer waiting" in comments["replies"] and "No job" not in comments["replies"]
