# shellcheck shell=bash disable=SC2154
# The fixed part of the batch script of packed builds. tasks/pipeline/pack.py puts before it `slots`
# and the names of a build's files, and after it a `start` line for each build.
#
# Each build is a step, so that Slurm places it and holds it to its own memory and time.

run_build() {
  local script=$1 step status
  shift
  cd "${script%/*}" || return
  # After a requeue, a build that was done stays done.
  [[ -e $left || -e $cancel ]] && return
  ((${SLURM_RESTART_COUNT:-0})) || rm -f -- "$output"
  # The output is opened inside the step, since the sampler can follow only a real file.
  # shellcheck disable=SC2016,SC2094
  srun --nodes=1 --ntasks=1 --exact --export=ALL --cpus-per-task="$SLURM_CPUS_ON_NODE" "$@" \
    bash -c 'exec bash "$0" >>"$1" 2>&1' "$script" "$output" </dev/null >>"$output" 2>&1 &
  step=$!
  while kill -0 "$step" 2>/dev/null; do
    [[ -e $cancel ]] && kill "$step"
    sleep 0.5
  done
  wait "$step"
  status=$?
  # If it was the whole allocation that was hit, this script is next, and must not get to say more.
  ((status < 128)) || [[ -e $cancel ]] || sleep 3
  rm -f -- "$left"
  echo "$status" >"$left"
}

# start BATCH_SCRIPT [SRUN_OPTION...]
start() {
  while (($(jobs -pr | wc -l) >= slots)); do sleep 0.5; done
  run_build "$@" &
}
