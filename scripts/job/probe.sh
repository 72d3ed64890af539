# shellcheck shell=bash disable=SC2154
# What `doctor --job` runs: on the node itself, and then in place of a build, where an image may have
# nothing but bash. tasks/admin/doctor/probe.py puts before it the arrays secrets, files, directories
# and starts_eb, and token, local_tmp, sandbox_program and batch_script.
# Each line of probe.txt is a name, a tab and a value. Nothing of a secret is written there.

expand() {
  local rest=$1 name pattern='[$]([A-Za-z_][A-Za-z0-9_]*)|[$][{]([A-Za-z_][A-Za-z0-9_]*)[}]'
  while [[ $rest =~ $pattern ]]; do
    name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    printf '%s%s' "${rest%%"${BASH_REMATCH[0]}"*}" "${!name}"
    rest=${rest#*"${BASH_REMATCH[0]}"}
  done
  printf '%s' "$rest"
}

say() { printf '%s\t%s\n' "$1" "${2//$'\n'/ }"; }

if [[ ! -e probe.txt ]]; then
  say host "$HOSTNAME" >probe.txt
  for python in /usr/bin/python3 /usr/libexec/platform-python python3; do
    "$python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 6))' || continue
    say python "$("$python" -V 2>&1)"
    say sandbox "$("$python" -IS "$sandbox_program" --check 2>&1)"
    bwrap --ro-bind / / --proc /proc unshare --user --map-root-user true && say namespaces yes
    break
  done >>probe.txt 2>/dev/null
  exec bash "$batch_script"
fi

{
  for path in "${secrets[@]}"; do
    for file in "$path" "$path"/*; do
      [[ -f $file && -r $file && -s $file ]] && say read "$path" && break
    done
  done
  for path in "${files[@]}"; do
    [[ -f $path && -w $path ]] && say write "$path"
  done
  # The bot's host looks for these, since a sandbox's own /tmp or home can be written too.
  for path in "${directories[@]}"; do
    : >"$(expand "$path")/$token" && say wrote "$path"
    [[ $path == *'$'* ]] && rm -f -- "$(expand "$path")/$token"
  done
  if [[ $local_tmp ]] && mkdir -p -- "$(expand "$local_tmp")" && [[ -w $(expand "$local_tmp") ]]; then
    say wrote "$local_tmp"
  fi
  timeout 5 squeue --noheader --me &>/dev/null </dev/null && say slurm yes
  ((${#starts_eb[@]})) && say eb "$(timeout 60 "${starts_eb[@]}" --version </dev/null)"
  say end yes
} >>probe.txt 2>/dev/null
