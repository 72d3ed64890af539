# shellcheck shell=bash disable=SC2154,SC2317
# The fixed part of every batch script. tools/jobdir/batch_script.py puts before it the site script's
# directives and: bot_interpreter (an array), bot_script, bot_sampler, bot_interval (empty for no
# sampler, 0 for marks only), bot_directory, bot_empties_log, bot_sandbox (empty, required, or
# auto for `eessi-bot try`), and the names of the job's files.
#
# Only a required sandbox may fail the build here, and the site script should not notice that it is
# a child. Any name in the directory may be a link, so a file is removed before it is written.

keep_earlier_log() {
  local bot_kept=$bot_attempt$SLURM_RESTART_COUNT
  rm -f -- "$bot_kept"
  sort -zu -- "$bot_logs" | xargs -0r cat -- >"$bot_kept"
  [[ -s $bot_kept ]] || rm -f -- "$bot_kept"
  # Slurm was told to append only so that there is something to keep.
  [[ $bot_empties_log ]] && truncate --no-create --size=0 -- "$bot_out" "$bot_err"
}

# A requeued job gets the directory as its first attempt found it.
start_clean() {
  local bot_out=$1 bot_err=$2 bot_name bot_spared=()
  # Slurm starts a job in /tmp if its directory is missing.
  [[ . -ef $bot_directory ]] || return
  if ((${SLURM_RESTART_COUNT:-0})) && [[ -f $bot_snapshot ]]; then
    keep_earlier_log
    for bot_name in "$bot_out" "$bot_err" "$bot_snapshot" "$bot_attempt"* "${bot_written[@]}"; do
      [[ -f $bot_name ]] && bot_spared+=(! -samefile "$bot_name")
    done
    find . -xdev -type d ! -perm -u=rwx -exec chmod u+rwx {} \;
    find . -xdev -mindepth 1 "${bot_spared[@]}" -delete
    tar --skip-old-files -xpf "$bot_snapshot"
  else
    rm -rf -- "$bot_snapshot" "$bot_snapshot.draft"
    # Exit status 1 says that a file changed meanwhile, as the log may.
    tar --exclude="./$bot_snapshot*" --ignore-failed-read -cf "$bot_snapshot.draft" .
    (($? < 2)) && mv -T -- "$bot_snapshot.draft" "$bot_snapshot"
    rm -f -- "$bot_snapshot.draft"
  fi
  rm -f -- "$bot_logs"
  for bot_name in "$bot_out" "$bot_err"; do
    [[ -f $bot_name ]] && printf '%s\0' "$bot_name"
  done >"$bot_logs"
}

find_python() {
  # PATH comes last: it may lead to the bot's own Python, built for another CPU.
  for bot_python in /usr/bin/python3 /usr/libexec/platform-python python3; do
    "$bot_python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 6))' 2>/dev/null && return
  done
  return 1
}

choose_sandbox() {
  local bot_problem="$HOSTNAME has no python3 of version 3.6 or later"
  if find_python; then
    bot_problem=$("$bot_python" -IS "$bot_sandbox_program" --check) || bot_problem="its check failed"
  fi
  if [[ -z $bot_problem ]]; then
    bot_interpreter=("$bot_python" -IS "$bot_sandbox_program" "${bot_interpreter[@]}")
  elif [[ $bot_sandbox == required ]]; then
    echo "eessi-bot error: $bot_problem, and this site builds only in a sandbox" >&2
    echo "$bot_problem" >"$bot_refused"
    bot_interpreter=(false)
  else
    echo "$bot_problem" >"$bot_unconfined"
  fi
}

start_sampler() {
  # A requeued job may append to the output of its last attempt.
  local bot_offset
  bot_offset=$(stat -L -c %s "/proc/$$/fd/1" 2>/dev/null) || bot_offset=0
  # Slurm signals all of a job's processes, but the sampler must see the end. It stops when the
  # pipe on descriptor 9 closes, which happens even if this shell is killed.
  exec 9> >(
    trap '' HUP INT QUIT TERM USR1 USR2 ALRM XCPU
    find_python >/dev/null &&
      exec "$bot_python" -IS "$bot_sampler" "$bot_samples" "$bot_interval" $$ "$bot_mark" \
        "$bot_offset" >/dev/null 2>&1
  ) && bot_sampler_pid=$!
}

stop_sampler() {
  exec 9>&-
  for _ in {1..150}; do
    kill -0 "$bot_sampler_pid" 2>/dev/null || return
    sleep 0.02
  done
  kill -KILL "$bot_sampler_pid"
}

forward() {
  bot_interrupted=yes
  if [[ $bot_child ]]; then kill -s "$1" "$bot_child" 2>/dev/null; else bot_early=$1; fi
}

run_site_script() {
  local bot_signal
  for bot_signal in HUP INT QUIT TERM USR1 USR2 ALRM XCPU URG; do
    # shellcheck disable=SC2064
    trap "forward $bot_signal" "$bot_signal"
  done
  (
    # Bash has a background command ignore these two.
    trap - INT QUIT
    export "${bot_mark?}"
    exec "${bot_interpreter[@]}" "$PWD/$bot_script" "$@"
  ) <&0 9>&- &
  bot_child=$!
  [[ $bot_early ]] && forward "$bot_early"
  # A trapped signal ends `wait` early.
  bot_interrupted=yes
  while [[ $bot_interrupted ]]; do
    bot_interrupted=
    wait "$bot_child"
    bot_status=$?
    # If the signal comes just as the child ends, bash may collect it and still list it as running.
    # Another `wait` would then last as long as the sampler.
    if ! kill -0 "$bot_child" 2>/dev/null && [[ $(jobs -rp) == *"$bot_child"* ]]; then break; fi
  done
}

# By this the sampler knows orphans and the tasks of srun, which passes on SLURM_* variables even
# under --export=NONE.
bot_mark=SLURM_EESSI_BOT_MARK=$SLURM_JOB_ID.$$.$RANDOM
bot_sampler_pid='' bot_child='' bot_early=''

# Or EasyBuild's progress would reach the output in blocks, long after the fact.
export PYTHONUNBUFFERED=1

start_clean "$(readlink "/proc/$$/fd/1")" "$(readlink "/proc/$$/fd/2")" 2>/dev/null
# A pull request may bring files of these names.
rm -f -- "$bot_started" "$bot_done" "$bot_samples" "$bot_unconfined" "$bot_refused" \
  "${bot_results[@]}"
date +%s >"$bot_started"
[[ $bot_sandbox ]] && choose_sandbox
[[ $bot_interval ]] && start_sampler
run_site_script "$@"
[[ $bot_sampler_pid ]] && stop_sampler
rm -f -- "$bot_done"
echo "$bot_status" >"$bot_done"
exit "$bot_status"
