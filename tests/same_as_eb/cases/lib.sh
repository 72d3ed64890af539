# shellcheck shell=bash
# For the cases beside it. `before` makes the live stack and the base branch, `change` makes the pull
# request, and `options` are the site's. They run in the repository, with EB, TOP and APPS set.
options=
before() { true; }

plain_eb() {
  # shellcheck disable=SC2086
  "$EB" --installpath="$APPS" --robot="$PWD/easyconfigs" $options "$@"
}

# software NAME-VERSION[-TOOLCHAIN] LINE...: its program prints that name. A LINE is a parameter, or
# after `$ ` a command that runs in the installation.
software() {
  local name version line
  IFS=- read -r name version _ <<<"$1"
  mkdir -p easyconfigs
  {
    echo "name, version, toolchain = '$name', '$version', SYSTEM"
    echo "homepage, description, moduleclass = 'https://example.org', 'For a test', 'lib'"
    grep -q '^easyblock' <<<"$(printf '%s\n' "${@:2}")" || echo "easyblock = 'Bundle'"
    echo "sanity_check_paths = {'files': ['bin/$name'], 'dirs': []}"
    echo "postinstallcmds = ['cd %(installdir)s && mkdir -p bin && echo echo $1 >bin/$name']"
    echo "postinstallcmds += ['chmod +x %(installdir)s/bin/$name']"
    for line in "${@:2}"; do
      [[ $line == '$ '* ]] && line="postinstallcmds += [r'''cd %(installdir)s && ${line:2} ''']"
      echo "$line"
    done
  } >"easyconfigs/$1.eb"
}

# alias_of NAME ALIAS VERSION
alias_of() {
  software "$1-$2" "easyblock = 'ModuleRC'" "dependencies = [('$1', '$3')]"
  sed -i '/^sanity_check_paths\|^postinstallcmds/d' "easyconfigs/$1-$2.eb"
}

# list NAME-VERSION[:OPTIONS]...: the easystack. OPTIONS are YAML, without the braces.
list() {
  local entry
  echo easyconfigs: >stack.yml
  for entry; do
    if [[ $entry == *:* ]]; then
      echo "  - ${entry%%:*}.eb: {options: {${entry#*:}}}"
    else
      echo "  - $entry.eb"
    fi
  done >>stack.yml
}
