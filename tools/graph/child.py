"""The program that parses easyconfigs, which is to run them. It is started by its path.

The first line of stdin has its settings. Each further line is a JSON question, and gets a line of
JSON on stdout: for `{"file": PATH}` the fields, and for `{"toolchain": [NAME, VERSION]}` that
toolchain and those below it.
"""

import json
import os
import re
import resource
import sys
from contextlib import suppress
from typing import Any


class AnyEasyblock:
    """Dependencies don't vary with the easyblock, and a site's own ones are not here."""

    extra_options = dict


def main() -> None:
    questions, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for descriptor in 0, 1:
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    settings = json.loads(questions.readline())
    for name, value in settings["limits"].items():
        with suppress(ValueError):  # the bot's own limit is lower
            resource.setrlimit(getattr(resource, name), (value, value))
    sys.path[:] = settings["python_path"]
    easybuild = set_up(settings["robot_paths"])
    print("{}", file=answers, flush=True)
    for question in map(json.loads, questions):
        try:
            if "file" in question:
                answer = fields(easybuild, question["file"])
            else:
                answer = hierarchy(easybuild, *question["toolchain"])
        except BaseException as error:
            answer = {"problem": cause(error)}
        print(json.dumps(answer), file=answers, flush=True)


def set_up(robot_paths: list[str]) -> Any:
    # `set_up_configuration` takes twice as long, and would obey the user's own configuration.
    from easybuild.tools import config

    variables = {"modules_tool": None, "module_naming_scheme": "EasyBuildMNS"}
    config.ConfigurationVariables(variables, ignore_unknown_keys=True)
    options = {"ignore_index": True, "silent": True, "validate": False}
    config.init_build_options(
        {"robot_path": robot_paths, "external_modules_metadata": {}, **options}
    )

    from easybuild.framework.easyconfig import easyconfig

    easyconfig.get_easyblock_class = lambda *_, **__: AnyEasyblock
    # It would take each of an easyblock's own parameters for a mistyped general one.
    easyconfig.triage_easyconfig_params = lambda variables, known: (
        {name: value for name, value in variables.items() if name in known},
        [],
    )
    easyconfig.difflib.get_close_matches = lambda *_: []
    return easyconfig


def fields(easybuild: Any, path: str) -> dict[str, object]:
    class Alone(easybuild.EasyConfig):  # type: ignore[misc]
        """It looks at no other file, so that what it shows can be remembered by its content."""

        toolchain = None

        def check_deprecated(self, path: str) -> None:
            pass

        def _finalize_dependencies(self) -> None:
            pass

    parsed = Alone(path, validate=False)
    needs = [each for each in parsed.dependencies() if not each["external_module"]]
    return {
        "software": software(parsed, parsed["versionprefix"]),
        "toolchain": [parsed["toolchain"]["name"], parsed["toolchain"]["version"]],
        "needs": [
            [*software(each), "yes" if each["toolchain_inherited"] else ""] for each in needs
        ],
    }


def software(fields: Any, prefix: str = "") -> list[str]:
    version, suffix = f"{prefix}{fields['version']}", fields["versionsuffix"] or ""
    return [fields["name"], version, label(fields["toolchain"]), suffix]


def hierarchy(easybuild: Any, name: str, version: str) -> dict[str, object]:
    found = easybuild.get_toolchain_hierarchy({"name": name, "version": version})
    return {"hierarchy": [label(each) for each in reversed(found)]}


def label(toolchain: dict[str, str]) -> str:
    return "" if toolchain["name"] == "system" else f"{toolchain['name']}-{toolchain['version']}"


def cause(error: BaseException) -> str:
    if isinstance(error, MemoryError | SystemExit):
        return "it needs too much memory" if isinstance(error, MemoryError) else "it calls exit"
    text = str(getattr(error, "msg", "") or f"{type(error).__name__}: {error}")
    # Paths on the bot's host mean nothing to the reader.
    return re.sub(r"(?<![\w.])/\S*/| \(at easybuild/.*", "", text[:2000])


if __name__ == "__main__":
    main()
