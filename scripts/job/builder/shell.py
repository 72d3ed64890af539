"""`eessi-bot shell`, on the node: a shell or a command in a build's view of the stack."""

import contextlib
import os
import re
import shlex
import sys
from typing import Iterator, List

import kept
from files import Json, Problem, read_json, remove
from staged import Staged, with_needs
from staged_stack import DEFINE_MODULE, StagedStack
from workplace import Workplace

MAX_LOADED = 20
# These belong to this session, and not to the job that has failed.
OF_THE_SESSION = re.compile(r"(TERM|PWD|SHLVL|_|BASH\w*|SHELLOPTS|\w+_VISIBLE_DEVICES|PS\d)\Z")
# The sandbox has no terminal of its own, and without one Ctrl-C would not work.
WITH_TERMINAL = "import os, pty, sys; sys.exit(os.WEXITSTATUS(pty.spawn(sys.argv[1:])))"


def visit(settings: Json, plan: Json, order: Json, command: List[str], scratch: str) -> int:
    """`order` has the easyconfig that has `failed`, or else those to `load`."""
    builds = {each["easyconfig"]: each for each in plan["builds"] if "problem" not in each}
    place = Workplace(settings, scratch)
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(place.close)
        if order["failed"]:
            failed = builds[order["failed"]]
            stack = StagedStack(settings, plan, with_needs(plan, failed["needs"]), scratch, failed)
            lines = list(at_the_failure(stack, place, afterwards))
        else:
            built = [each for each in builds.values() if Staged(each["directory"]).changes]
            loaded = [builds[name] for name in order["load"]]
            stack = StagedStack(settings, plan, built or loaded or [*builds.values()], scratch)
            lines = list(among_the_modules(stack, place, built, loaded))
        start = os.path.join(place.work, "start")
        with open(start, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write("\n".join([DEFINE_MODULE, *lines, "PS1='(build) \\W\\$ '", ""]))
        return place.run(words_for(start, command), place.work, None).wait()


def words_for(start: str, command: List[str]) -> List[str]:
    if command or not sys.stdin.isatty():
        return ["bash", "-c", '. "$0"; "$@"', start, *(command or ["bash"])]
    columns, rows = os.get_terminal_size(sys.stdin.fileno())
    shell = "stty columns %d rows %d; exec bash --rcfile %s -i" % (
        columns,
        rows,
        shlex.quote(start),
    )
    return [sys.executable, "-IS", "-c", WITH_TERMINAL, "bash", "-c", shell]


def among_the_modules(
    stack: StagedStack, place: Workplace, built: List[Json], loaded: List[Json]
) -> Iterator[str]:
    """Lines of bash. It is where `bot/test.sh` runs, too."""
    yield "cd " + shlex.quote(stack.set_up_for_tests(place, built))
    for each in loaded[:MAX_LOADED]:
        yield "module load " + " ".join(map(shlex.quote, each["to_load"]))
    if loaded:
        more = ", but not the %d others" % len(loaded[MAX_LOADED:]) if loaded[MAX_LOADED:] else ""
        yield told("Loaded: %s%s." % (" ".join(e["module"] for e in loaded[:MAX_LOADED]), more))
    yield told("This is a copy of the checkout. All that you change here is lost at the end.")


def at_the_failure(
    stack: StagedStack, place: Workplace, afterwards: contextlib.ExitStack
) -> Iterator[str]:
    """Lines of bash. What the build has noted counts only inside the sandbox."""
    staged = Staged(stack.failed["directory"])
    record = read_json(staged.directory + ".failed")
    stack.show_to(place, stack.failed["group"])
    place.environment.update(stack.as_for_users())
    is_kept = bool(record) and bring_back(stack, place, record["work"], afterwards)
    variables = record.get("environment") if is_kept else None
    if isinstance(variables, dict):
        for name in sorted({*variables, *place.environment}):
            if re.match(r"[A-Za-z_]\w*\Z", name, re.ASCII) and not OF_THE_SESSION.match(name):
                value = shlex.quote(str(variables.get(name)).replace("\0", ""))
                yield "export %s=%s" % (name, value) if name in variables else "unset " + name
    elif stack.failed["loads"]:
        yield "module load " + " ".join(shlex.quote(short) for _, short in stack.failed["loads"])
    name = stack.failed["easyconfig"]
    if not is_kept:
        why = "is no longer kept" if record.get("is_whole") else "could not be kept"
        why = "its build directory " + why
        yield told("%s has failed, but %s. Its dependencies are loaded." % (name, why))
    elif record["is_whole"]:
        top = record["work"] + "/build"
        directories = map(shlex.quote, (str(record.get("directory") or top), top))
        yield "cd %s 2>/dev/null || cd %s" % tuple(directories)
        yield told("The build directory of %s is as it was at the failure, in %s." % (name, top))
    else:
        yield told("There was no room to keep the build directory of %s." % name)
    if record.get("command"):
        command = str(record["command"]).strip().replace("\0", "")
        yield "export EESSI_BOT_FAILED_COMMAND=" + shlex.quote(command)
        yield 'history -s -- "$EESSI_BOT_FAILED_COMMAND"'
        yield told("This command failed, and the Up key brings it back:\n    " + command[:2000])
    yield told("All that you change here is lost at the end.")


def bring_back(
    stack: StagedStack, place: Workplace, path: str, afterwards: contextlib.ExitStack
) -> bool:
    """To its old path, since makefiles and the environment have that in them."""
    staged = Staged(stack.failed["directory"])
    if place.box:
        work = os.path.join(stack.directory, "work")
        os.mkdir(work)
        place.box.make_room(path)
        place.box.show(work, at=path, writable=True)
        return kept.restore(stack.settings, staged, work, stack.own.directory)
    try:
        os.makedirs(os.path.dirname(path), 0o700)
    except FileExistsError:
        raise Problem("another shell or the job itself still uses `%s`" % path) from None
    os.mkdir(path)
    afterwards.callback(remove, os.path.dirname(path))
    afterwards.callback(remove, staged.directory)
    return kept.restore(stack.settings, staged, path, staged.directory)


def told(text: str) -> str:
    plain = "".join(each if each.isprintable() or each == "\n" else "?" for each in text)
    return "printf '%%s\\n' %s >&2" % shlex.quote(plain)
