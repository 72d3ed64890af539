"""The first job's questions to the site's `eb`."""

import glob
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from typing import Dict, List, Sequence

from eb import Eb
from files import (
    Json,
    Problem,
    SiteProblem,
    is_regular,
    read_text,
    read_untrusted_json,
    remove,
    write_json,
)

# An easyconfig's own code takes milliseconds.
MAX_READING_S = 20
LOOK_GAP_S = 0.05
SURVEY = """easyblock = 'easybuild.framework.easyblock.EasyBlock'
__import__('runpy').run_path(%r)['main']()
"""
INSIDE_EB = "survey.py", "configuration.py", "inputs.py", "live.py", "outdated.py", "pinning.py"
INSIDE_EB += ("reading.py",)
# With a relative path, these bring the pull request's code or settings.
FROM_THE_CHECKOUT = re.compile(r"--(configfiles|hooks|include-[a-z-]+|robot)(=|$)")


def survey(
    settings: Json, scratch: str, options: Sequence[str], question: Json, is_confined: bool
) -> Json:
    """`options` are an entry's."""
    eb = Eb(settings, scratch, with_robot_paths(settings, [*settings["options"], *options]))
    try:
        pins = eb.directory("pins")
        pinned = os.path.join(eb.fetched, hashlib.sha256(ascii(options).encode()).hexdigest()[:16])
        question = dict(question, pins=pins, pinned=pinned, defaults=settings["defaults"])
        write_json(os.path.join(eb.work, "question.json"), question)
        with open(os.path.join(eb.work, "survey.eb"), "w", encoding="utf-8") as file:
            file.write(SURVEY % eb.bring(eb.work, *INSIDE_EB))
        os.makedirs(eb.fetched, exist_ok=True)
        if is_confined:
            eb.confine(roots=settings["present"])
        sys.stdout.flush()
        arguments = [
            "--installpath=" + settings["installpath"],
            # EasyBuild makes directories there, even if it installs nothing.
            "--installpath-modules=" + eb.directory("modules"),
            "--tmp-logdir=" + eb.directory("tmp"),
        ]
        status = wait(eb.start([*arguments, file.name], sys.stdout.buffer), eb.work)
        answer = read_untrusted_json(os.path.join(eb.work, "answer.json"))
        if answer.get("builds"):
            keep_pins(pins, pinned)
    finally:
        eb.close()
    if "problem" in answer or not answer:
        raise Problem(
            str(answer.get("problem") or "EasyBuild stopped with exit status %d" % status)
        )
    return answer


def keep_pins(pins: str, pinned: str) -> None:
    """Only plain files, since a pull request's code could write there."""
    remove(pinned)
    for directory, _, names in () if os.path.islink(pins) else os.walk(pins):
        for path in filter(is_regular, (os.path.join(directory, name) for name in names)):
            os.makedirs(pinned + directory[len(pins) :], exist_ok=True)
            shutil.copyfile(path, pinned + path[len(pins) :])


def wait(eb: "subprocess.Popen[bytes]", work: str) -> int:
    reading: Json = {}
    since = time.monotonic()
    while eb.poll() is None:
        time.sleep(LOOK_GAP_S)
        now = read_untrusted_json(os.path.join(work, "reading"))
        if now != reading or not now:
            reading, since = now, time.monotonic()
        elif time.monotonic() - since > MAX_READING_S:
            raise Problem(
                "`%.200s` was still being read after %d s. Its Python code must not loop or wait"
                % (now.get("easyconfig"), MAX_READING_S)
            )
    return eb.returncode


def with_robot_paths(settings: Json, options: List[str]) -> List[str]:
    """`--robot` adds to the configured paths, which `--robot-paths` would replace."""
    paths = settings["robot_paths"]
    fetched = sorted(glob.glob(glob.escape(settings["staging"]) + "/fetched/*/files_*"))
    if paths[-1]:
        return ["--robot-paths=" + ":".join([*paths, *fetched]), *options]
    theirs = [each for each in options if each.partition("=")[0] in ("--robot", "-r")]
    paths = [*":".join(each.partition("=")[2] for each in theirs).split(":"), *paths]
    found = filter(
        os.path.isdir, (each and os.path.join(settings["checkout"], each) for each in paths)
    )
    others = [each for each in options if each not in theirs and each != "--disable-robot"]
    extra = ":".join([*found, *fetched])
    return [*others, "--robot=" + extra if extra else "--robot"]


def site_configuration(settings: Json, scratch: str) -> Dict[str, str]:
    """EasyBuild's settings where nothing of the pull request takes part, so they can be trusted."""
    eb = Eb(settings, scratch, without_the_checkout(settings["options"]))
    try:
        with open(os.path.join(eb.work, "said"), "wb") as output:
            arguments = ["--installpath=" + settings["installpath"], "--show-full-config"]
            status = eb.start(arguments, output, at=eb.directory("empty")).wait()
        said = read_text(output.name)
    finally:
        eb.close()
    if status:
        raise SiteProblem(
            "`eb --show-full-config` fails (%s). An admin has to correct EasyBuild's configuration"
            % said.strip()[-300:]
        )
    return dict(re.findall(r"^(\S+) +\(\w\) = (.*)$", said, re.MULTILINE))


def without_the_checkout(options: List[str]) -> List[str]:
    kept, words = [], list(options)
    while words:
        word = words.pop(0)
        if not FROM_THE_CHECKOUT.match(word):
            kept.append(word)
            continue
        name, has_value, value = word.partition("=")
        if not has_value and words and not words[0].startswith("-"):
            value = words.pop(0)
        files = [each for each in value.split(",") if each.startswith("/")]
        kept += ["%s=%s" % (name, ",".join(files))] if files and name == "--configfiles" else []
    return kept
