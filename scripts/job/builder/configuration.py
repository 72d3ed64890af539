"""Runs inside the site's own `eb`, for survey.py: what its configuration says."""

import contextlib
import os
import stat
import sys
import tempfile
from typing import Any, Dict, List

from easybuild.tools import config, filetools, options
from easybuild.tools.environment import restore_env
from easybuild.tools.version import EASYBLOCKS_VERSION, FRAMEWORK_VERSION

Json = Dict[str, Any]
HERE = os.path.dirname(__file__)
# A build can't write in these, and they are no part of the stack.
ELSEWHERE = "tmp_logdir", "failed_install_logs_path", "failed_install_build_dirs_path"


def configured() -> Any:
    """EasyBuild's options without those that only this run has, which all name its directory."""
    environment, temporary = dict(os.environ), tempfile.tempdir
    words = [each for each in sys.argv[1:] if HERE not in each]
    parser = options.parse_options(
        [*words, "--tmpdir=" + tempfile.gettempdir()], with_include=False
    )
    restore_env(environment)
    tempfile.tempdir = temporary
    return parser


def apply_defaults(chosen: Any, defaults: Json) -> List[str]:
    """The target's options that the site has not set, and that this EasyBuild has."""
    words = []
    for name, value in defaults.items():
        if not getattr(chosen, name, True):
            config.update_build_option(name, value)
            text = value if isinstance(value, str) else ",".join(value)
            words.append("--%s=%s" % (name.replace("_", "-"), text))
    return words


def described(parser: Any) -> Json:
    chosen = parser.options
    return {
        "roots": roots_of(chosen),
        "suffix": config.build_option("suffix_modules_path"),
        "version": "%s %s" % (FRAMEWORK_VERSION, EASYBLOCKS_VERSION),
        "configuration": sorted(parser.generate_cmd_line()),
        "naming_schemes": list(chosen.include_module_naming_schemes),
        "elsewhere": [name for name in ELSEWHERE if getattr(chosen, name, None)],
        "sourcepaths": {
            "software": list(map(os.path.abspath, config.source_paths())),
            "data": list(map(os.path.abspath, getattr(config, "source_paths_data", list)())),
        },
        "directory_mode": directory_mode(),
        "has_parallel": chosen.parallel is not None,
        "has_optarch": has_optarch(),
        "takes_lock": not chosen.ignore_locks,
        "repository": chosen.repository,
        "makes_packages": bool(chosen.package),
    }


def roots_of(chosen: Any) -> Dict[str, str]:
    roots = {}
    for kind in "software", "modules", "data":
        usual = os.path.join(chosen.installpath, getattr(chosen, "subdir_" + kind, kind))
        roots[kind] = getattr(chosen, "installpath_" + kind, None) or usual
    archive = chosen.repositorypath
    roots["archive"] = archive if isinstance(archive, str) else os.path.join(*archive)
    roots["locks"] = chosen.locks_dir or os.path.join(roots["software"], ".locks")
    return {kind: os.path.abspath(path) for kind, path in roots.items()}


def has_optarch() -> bool:
    """It may be set for single compilers, and every toolchain builds a part with GCC."""
    optarch = config.build_option("optarch")
    return "GCC" in optarch if isinstance(optarch, dict) else bool(optarch)


def directory_mode() -> int:
    """With EasyBuild's umask, and the setgid and sticky bits that it adds."""
    path = os.path.join(tempfile.mkdtemp(), "new")
    with contextlib.suppress(OSError):
        os.removexattr(os.path.dirname(path), "system.posix_acl_default")
    os.chmod(os.path.dirname(path), 0o700)
    filetools.mkdir(path, parents=True)
    return stat.S_IMODE(os.stat(path).st_mode)
