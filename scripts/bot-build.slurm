#!/usr/bin/env bash
# The batch script: runs the repository's bot/*.sh in the job directory.
#
# Every step runs even if an earlier one failed, and the job then ends with bot/build.sh's exit
# status. There is no `set -eu`, because a site's script is sourced into this shell.

# Prints the value of KEY in SECTION of cfg/job.cfg, or nothing.
bot_setting() {
  local section=$1 key=$2 current="" line
  [[ -r cfg/job.cfg ]] || return 0
  while IFS= read -r line || [[ -n $line ]]; do
    if [[ $line =~ ^\[(.*)\]$ ]]; then
      current=${BASH_REMATCH[1]}
    elif [[ $current == "$section" && $line =~ ^"$key"\ *=\ *(.*)$ ]]; then
      printf '%s' "${BASH_REMATCH[1]}"
      return
    fi
  done <cfg/job.cfg
}

# Replaces $VAR and ${VAR}. Unlike eval it runs nothing, and takes a variable's value literally.
bot_expand() {
  local bot_rest=$1 bot_name
  local bot_pattern='[$]([A-Za-z_][A-Za-z0-9_]*)|[$][{]([A-Za-z_][A-Za-z0-9_]*)[}]'
  while [[ $bot_rest =~ $bot_pattern ]]; do
    bot_name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    printf '%s%s' "${bot_rest%%"${BASH_REMATCH[0]}"*}" "${!bot_name}"
    bot_rest=${bot_rest#*"${BASH_REMATCH[0]}"}
  done
  printf '%s' "$bot_rest"
}

# Runs bot/NAME and returns its exit status.
bot_step() {
  local status=0
  echo "eessi-bot: running bot/$1"
  "bot/$1" || status=$?
  echo "eessi-bot: bot/$1 ended with exit status $status"
  return "$status"
}

bot_job_dir=$PWD
bot_files=_bot_job$SLURM_JOB_ID
# EasyBuild's progress lines would otherwise reach the log in blocks, or not at all after a kill.
export PYTHONUNBUFFERED=1

export SKIP_TESTS=no
if [[ -f cfg/export_vars.sh ]]; then
  # shellcheck source=/dev/null
  source cfg/export_vars.sh
fi

bot_local_tmp=$(bot_expand "$(bot_setting site_config local_tmp)")
if [[ -n $bot_local_tmp ]]; then
  if mkdir -p -- "$bot_local_tmp" && bot_tmp=$(mktemp -d -- "$bot_local_tmp/eessi_job.XXXXXXXXXX"); then
    export TMPDIR=$bot_tmp
  else
    echo "eessi-bot warning: cannot use local_tmp $bot_local_tmp; TMPDIR stays ${TMPDIR:-unset}" >&2
  fi
fi

bot_site_script=$(bot_setting site_config site_config_script)
if [[ -r $bot_site_script ]]; then
  # shellcheck source=/dev/null
  source "$bot_site_script"
  cd "$bot_job_dir" || exit 1
elif [[ -n $bot_site_script ]]; then
  echo "eessi-bot warning: cannot read site_config_script $bot_site_script; going on without it" >&2
fi

if [[ ! -f bot/build.sh ]]; then
  echo "eessi-bot error: the repository has no bot/build.sh, so there is nothing to run" >&2
  exit 1
fi
bot_build_status=0
bot_step build.sh || bot_build_status=$?

# Each script is looked for only at its turn, since bot/build.sh may create the others.
# `|| true` is for a site's script that turned on `set -e`.
if [[ -f bot/check-build.sh ]]; then
  bot_step check-build.sh || true
else
  cat >"$bot_files.result" <<RESULT
[RESULT]
comment_description = <details><summary>:shrug: UNKNOWN</summary>The repository has no <code>bot/check-build.sh</code>. <code>bot/build.sh</code> ended with exit status $bot_build_status.</details>
status = UNKNOWN
artefacts =
RESULT
fi

bot_test_status=0
if [[ -f bot/test.sh && $SKIP_TESTS != yes ]]; then
  bot_step test.sh || bot_test_status=$?
fi

if [[ -f bot/check-test.sh ]]; then
  bot_step check-test.sh || true
  grep -qsE '^\s*status\s*[=:]\s*(SUCCESS|FAILURE)\s*$' "$bot_files.test" && exit "$bot_build_status"
fi

# No script has judged the tests, so their exit status is all that is known.
if ((bot_test_status)); then
  cat >"$bot_files.test" <<TEST
[TEST]
comment_description = FAILURE: <code>bot/test.sh</code> ended with exit status $bot_test_status.
status = FAILURE
TEST
elif [[ ! -f bot/check-test.sh ]]; then
  cat >"$bot_files.test" <<TEST
[TEST]
comment_description = <details><summary>:shrug: UNKNOWN</summary>The repository has no <code>bot/check-test.sh</code>.</details>
status = UNKNOWN
TEST
fi

exit "$bot_build_status"
