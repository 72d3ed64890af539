"""`require_tests`: which successful builds the label leaves out."""

from collections.abc import Sequence

from tasks.pipeline.targets import command_for
from tools.comments.markdown import code
from tools.config.model import Config
from tools.model import Build

_MAX_NAMED = 50


def split_by_tests(config: Config, built: Sequence[Build]) -> tuple[list[Build], list[Build]]:
    """Those that may be deployed, and those whose failed tests hold their whole target back.

    The newest build on each node type decides, as in the commit status. An earlier one whose tests
    passed has the same code, so it is no way around.
    """
    if not config.deploycfg.require_tests:
        return list(built), []
    by_age = sorted(built, key=lambda build: build.created_at)
    newest = {(str(build.target), build.target.node_type): build for build in by_age}
    failed = [build for build in newest.values() if build.have_tests_failed]
    held = {str(build.target) for build in failed}
    return [b for b in built if not b.have_tests_failed and str(b.target) not in held], failed


def failed_tests(failed: Sequence[Build]) -> list[str]:
    """Paragraphs of Markdown."""
    lines = [
        f"- {code(str(build.target))} in job {code(build.job_name)}: "
        + code(command_for(build.target, "retry"))
        for build in failed[:_MAX_NAMED]
    ]
    lines += [f"- and {len(failed) - _MAX_NAMED} more"] if failed[_MAX_NAMED:] else []
    return [
        "These targets are held back, because their tests failed:",
        "\n".join(lines),
        "Once the tests pass, remove the label and add it again. To deploy in spite of failed "
        "tests, an admin can set `[deploycfg] require_tests = false`.",
    ]
