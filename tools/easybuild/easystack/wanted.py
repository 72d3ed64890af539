"""The entries that the bot's own builder is to build, with their options as `eb` takes them."""

import re
import shlex
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from tools.easybuild.easystack.changes import Change
from tools.easybuild.easystack.parse import NO, YES, Entry, entries_if_readable
from tools.model import Reason

_MAKES_ANOTHER = "makes another easyconfig than the one that is named"
_REFUSED = {
    "decides where files go": "installpath prefix pretend p subdir-data subdir-modules "
    "subdir-software subdir-user-modules suffix-modules-path module-naming-scheme buildpath "
    "include-module-naming-schemes fixed-installdir-naming-scheme tmpdir tmp-logdir locks-dir "
    "repository repositorypath packagepath containerpath failed-install-build-dirs-path "
    "failed-install-logs-path installpath-data installpath-modules installpath-software "
    "configfiles ignoreconfigfiles easystack bwrap",
    "would submit jobs": "job regtest",
    "would write to GitHub": "new-pr new-branch-github update-pr update-branch-github merge-pr "
    "close-pr upload-test-report u add-pr-labels",
    _MAKES_ANOTHER: "try-amend try-software try-toolchain try-update-deps amend software-name "
    "software-version toolchain",
}
# They say how to build something once, and not what it is.
_FOR_ONE_OCCASION = re.compile(r"--(disable-|enable-)?(rebuild|force|skip|module-only)$|-[fk]$")


@dataclass(frozen=True)
class Wanted:
    easyconfig: str
    path: str
    reason: Reason
    options: tuple[str, ...]
    # Plain text: why it can't be built, and what to do.
    problem: str = ""
    # For a sync: those of its other entries, with which it may have been installed as well.
    other_options: tuple[tuple[str, ...], ...] = ()

    @property
    def is_rebuild(self) -> bool:
        return self.reason in ("changed", "rebuild") and "--disable-rebuild" not in self.options


def lasting(options: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in options if not _FOR_ONE_OCCASION.match(each))


def entries_of(easystacks: Sequence[Change]) -> dict[str, tuple[str, Entry]]:
    """Each easyconfig's entry and the easystack that has it. Of several entries for one name, the
    last new or changed one counts."""
    old: dict[str, tuple[str, Entry]] = {}
    new: dict[str, tuple[str, Entry]] = {}
    for path, before, after in easystacks:
        known = {(entry.name, entry.options) for entry in entries_if_readable(before)}
        for entry in entries_if_readable(after):
            (old if (entry.name, entry.options) in known else new)[entry.name] = path, entry
    return old | new


def wanted(file: str, entry: Entry, reason: Reason) -> Wanted:
    options = sorted(entry.options, key=lambda pair: pair[0])
    path = entry.path.removesuffix(".eb") + ".eb"
    for name, value in options:
        if why := _refusal(name, value):
            what = f"`{file}:{entry.line}`: the option `{name[:100]}` is refused, since it {why}."
            return Wanted(
                entry.name, path, reason, (), f"{what} {_instead(why, entry.name, options)}"
            )
    words = tuple(_argument(name, value) for name, value in options)
    return Wanted(entry.name, path, reason, lasting(words) if reason == "listed" else words)


def _instead(why: str, easyconfig: str, options: Sequence[tuple[str, Hashable]]) -> str:
    if why != _MAKES_ANOTHER:
        return "Leave it out. An admin can give `eb` options in `[easybuild] options` in app.cfg."
    words = [_argument(*each) for each in options if _refusal(*each) == _MAKES_ANOTHER]
    command = shlex.join(["eb", easyconfig, *words, "--robot", "--copy-ec", "."])
    return (
        f"`{command[:400].replace('`', '')}` writes that easyconfig. Commit it to the repository's "
        "easyconfigs, and list its name instead."
    )


def _refusal(name: str, value: Hashable) -> str:
    items = value if isinstance(value, tuple) else (value,)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", name):
        return "is not the name of an option, without its leading dashes"
    if not all(isinstance(each, str) and "\0" not in each for each in items):
        return "has neither text nor a list as its value"
    plain = name.removeprefix("disable-").removeprefix("enable-")
    for why, names in _REFUSED.items():
        for refused in names.split():
            # `eb` takes any abbreviation of a long option.
            is_short_for = len(plain) > 1 and refused.startswith(plain)
            if is_short_for or f"{plain}-".startswith(f"{refused}-"):
                return why
    return ""


def _argument(name: str, value: Hashable) -> str:
    text = ",".join(value) if isinstance(value, tuple) else str(value)
    flag = f"--{name}" if name[1:] else f"-{name}"
    if text.lower() in NO:
        return f"--disable-{name}"
    return flag if text.lower() in YES else f"{flag}={text}"
