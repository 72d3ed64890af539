"""What a command may ask of its jobs: variables and sbatch options from the site's lists."""

import re

from tools.comments.commands import Arguments
from tools.common.errors import BotError
from tools.config.sections import BuildEnv
from tools.model import Overrides
from tools.slurm.options import Option, check_untrusted, parse_options

# Whatever the site's patterns allow: the job's shell reads these variables.
_SAFE_VARIABLE = re.compile(r"[A-Za-z_]\w*=[\w=:./+,@$-]*", re.ASCII)
_SAFE_OPTION = re.compile(r"[\w=:./+,@-]+", re.ASCII)


def overrides_in(arguments: Arguments) -> Overrides:
    return Overrides(
        tuple(arguments.exportvariable),
        tuple(arguments.submit_args),
        arguments.profile,
        arguments.pack,
        arguments.fresh,
    )


def check_overrides(site: BuildEnv, overrides: Overrides) -> None:
    for variable in overrides.variables:
        if not _variable_is_allowed(site, variable):
            raise _not_allowed(f"exportvariable:{variable}", _allowed_variables(site))
    patterns = [allowed.value for allowed in site.allowed_submit_args]
    for option in overrides.submit_args:
        if not (_SAFE_OPTION.fullmatch(option) and any(re.fullmatch(p, option) for p in patterns)):
            raise _not_allowed(f"submit_args:{option}", patterns)
    check_untrusted(override_options(overrides))


def override_options(overrides: Overrides) -> list[Option]:
    return parse_options(overrides.submit_args, "the command")


def _variable_is_allowed(site: BuildEnv, variable: str) -> bool:
    if site.allowed_job_env_vars is None:
        return variable in site.allowed_exportvars
    name, _, value = variable.partition("=")
    return bool(_SAFE_VARIABLE.fullmatch(variable)) and any(
        re.fullmatch(allowed.key, name) and re.fullmatch(allowed.value, value)
        for allowed in site.allowed_job_env_vars
    )


def _allowed_variables(site: BuildEnv) -> list[str]:
    if site.allowed_job_env_vars is None:
        return list(site.allowed_exportvars)
    return [f"{allowed.key}={allowed.value}" for allowed in site.allowed_job_env_vars]


def _not_allowed(argument: str, allowed: list[str]) -> BotError:
    listed = ", ".join(f"`{each}`" for each in allowed) or "none"
    return BotError(f"`{argument}` is not allowed here.", f"This site allows {listed}.")
