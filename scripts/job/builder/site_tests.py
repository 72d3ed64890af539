"""The repository's `bot/test.sh` and `bot/check-test.sh`, on the staged build."""

import os
import re
import shutil
import time
from typing import List

from files import Json, is_regular, lies_in, read_text, remove
from logs import Logs
from staged_stack import DEFINE_MODULE, StagedStack
from workplace import Workplace

TEST, CHECK = "bot/test.sh", "bot/check-test.sh"
LOOK_GAP_S = 0.05
MAX_VERDICT_BYTES = 2**20
VERDICT = re.compile(r"^[ \t]*status[ \t]*[=:][ \t]*(SUCCESS|FAILURE)[ \t\r]*$", re.I | re.M)


def has_script(settings: Json) -> bool:
    return os.path.lexists(os.path.join(settings["checkout"], TEST))


def run(stack: StagedStack, new: List[Json], scratch: str, name: str) -> Json:
    """`name` is that of its directory in `_bot_logs`."""
    # What tests print may tell as much about licensed software as its own logs do.
    logs = Logs(name, next((each["group"] for each in new if each["group"]), ""))
    place, for_check = Workplace(stack.settings, scratch), Workplace(stack.settings, scratch)
    try:
        checkout = stack.set_up_for_tests(place, new)
        has_check = os.path.lexists(os.path.join(checkout, CHECK))
        make_runnable(checkout)
        status = run_script(place, checkout, TEST, logs)
        result = {"logs": name, "script": TEST, "status": status, "passed": not status}
        # The script may have put a link in the directory's place.
        if has_check and os.path.realpath(checkout) == checkout:
            # Also in place of those that its sandbox mounts, so that is never started again.
            stack.show_to(for_check)
            for_check.environment = place.environment
            if for_check.box:
                for_check.box.show(place.work, writable=True)
            result.update(checked(for_check, checkout, logs, status))
        return result
    finally:
        for_check.close()
        place.close()


def checked(place: Workplace, checkout: str, logs: Logs, test_status: int) -> Json:
    """As in a scripted build, it reads the job's output and writes its verdict in a file."""
    job_id = place.environment["SLURM_JOB_ID"]
    output, verdict = (
        os.path.join(checkout, each % job_id) for each in ("slurm-%s.out", "_bot_job%s.test")
    )
    remove(output)
    remove(verdict)
    shutil.copyfile(logs.output, output)
    own_logs = Logs(os.path.basename(logs.directory) + "-check", logs.group)
    status = run_script(place, checkout, CHECK, own_logs)
    is_inside = os.path.realpath(verdict) == verdict and is_regular(verdict)
    text = read_text(verdict) if is_inside and os.path.getsize(verdict) < MAX_VERDICT_BYTES else ""
    for word in VERDICT.findall(text)[:1]:
        with open(os.path.join(logs.directory, "verdict"), "w", encoding="utf-8") as file:
            file.write(text)
        return {"script": CHECK, "status": 0, "passed": word.upper() == "SUCCESS"}
    if status and not test_status:
        name = os.path.basename(own_logs.directory)
        return {"script": CHECK, "status": status, "passed": False, "logs": name}
    return {}


def run_script(place: Workplace, checkout: str, script: str, logs: Logs) -> int:
    with logs.open(is_echoed=True) as output:
        child = place.run(["bash", "-c", DEFINE_MODULE + script], checkout, output)
    while child.poll() is None:
        logs.follow()
        time.sleep(LOOK_GAP_S)
    while logs.follow()[0]:
        pass
    return child.returncode


def make_runnable(checkout: str) -> None:
    """Also if they were saved on Windows, or in a forge's editor, which sets no mode."""
    for path in (os.path.realpath(os.path.join(checkout, each)) for each in (TEST, CHECK)):
        if lies_in(path, checkout) and is_regular(path):
            with open(path, "r+b") as file:
                content = re.sub(rb"\A\xef\xbb\xbf|\r(?=\n)", b"", file.read())
                file.seek(0)
                file.write(content)
                file.truncate()
            os.chmod(path, 0o755)
