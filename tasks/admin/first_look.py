"""What `init` learns from the repository, the stack and `eb`, by the checks that `doctor` makes."""

from collections.abc import Callable, Iterable, Iterator

from tasks.admin.doctor import builder
from tasks.admin.doctor.alike import all_targets
from tasks.admin.doctor.branch import default_branch
from tasks.admin.doctor.examine import forge_findings
from tasks.admin.doctor.repository import Repository
from tools.common.errors import BotError
from tools.common.finding import Finding, finding_for
from tools.config.model import Config
from tools.forge.checks import GitAccess


def first_look(
    config_with: Callable[[dict[str, str]], Config], repo: str
) -> tuple[dict[str, str], list[str]]:
    """More keys for `[easybuild]`, and notes. `config_with` gives the draft with such keys."""
    config, eb = config_with({}), builder.SiteEb()
    keys, notes = {}, []
    if problem := _unwritable_stack(config):
        keys["install"] = "false"
        config = config_with(keys)
        notes.append(
            f"{problem} So `install = false` is set, and the label makes a tarball. Set "
            "`after_install` or a bucket to take it."
        )
    if config.sets_up_builder:
        notes += _notes(each for each in builder.findings(config, eb) if each.status != "ok")
    try:
        remote = _first_readable(config, repo)
        with default_branch(remote, config.buildenv.easystacks) as branch:
            repository = Repository(remote.name, branch)
            clear = repository.clear_settings(config, eb)
            seen = list(repository.findings(config_with(keys | clear), eb))
    except Exception as error:  # app.cfg is of use without it
        why = finding_for("repository", error).found
        return keys, [*notes, f"No repository was looked at, which `doctor` will do. {why}"]
    notes += [f"`{key} = {value}` follows from `{remote.name}`." for key, value in clear.items()]
    return keys | clear, [*notes, *_notes(seen)]


def _unwritable_stack(config: Config) -> str:
    paths = map(config.installpath, all_targets(config) if config.easybuild.installpath else ())
    return next(filter(None, (builder.why_not_writable(str(each)) for each in paths)), "")


def _first_readable(config: Config, repo: str) -> GitAccess:
    readable: list[GitAccess] = []
    why = ""
    for finding in forge_findings(config, [repo] if repo else [], readable):
        if readable:
            return readable[0]
        if finding.status == "failed":
            why = f"{finding.check}: {finding.found}"
    raise BotError(why)


def _notes(findings: Iterable[Finding]) -> Iterator[str]:
    return (f"{each.check}: {each.found} {each.mend}".strip() for each in findings)
