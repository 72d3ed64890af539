# shellcheck shell=bash
# Sourced by scripts/example and scripts/test: keeps the project installed in .venv.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
venv=$top/.venv

fail() {
  echo "error: $*" >&2
  exit 1
}

# A cluster's python3 is often old, with a newer one beside it.
find_python() {
  local python
  for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  fail "eessi-bot needs Python 3.11 or newer, and ${PYTHON:-python3} is" \
    "$("${PYTHON:-python3}" --version 2>/dev/null || echo missing)." \
    "Install a newer one, or name it: PYTHON=/path/to/python3 $0"
}

create_venv() {
  local python
  python=$(find_python) || exit
  "$python" -c 'import ensurepip, venv' 2>/dev/null ||
    fail "$python cannot create a virtual environment." \
      "On Debian and Ubuntu, install the package python3-venv."
  echo "Creating $venv" >&2
  "$python" -m venv --clear "$venv"
}

# use_venv [EXTRA]: installs the project with that extra unless it is up to date, and puts the
# environment on PATH.
use_venv() {
  # A copy of pyproject.toml records what was installed.
  local installed=$venv/installed${1:+-$1}.toml
  [[ -x $venv/bin/python && -x $venv/bin/pip ]] || create_venv
  if [[ ! -f $installed || $(<"$installed") != "$(<"$top/pyproject.toml")" ]]; then
    echo "Installing eessi-bot and its dependencies into $venv" >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
      --editable "$top${1:+[$1]}" >&2 || fail "pip could not install eessi-bot; its message is above."
    cp "$top/pyproject.toml" "$installed"
    cp "$top/pyproject.toml" "$venv/installed.toml"
  fi
  export PATH=$venv/bin:$PATH
}
