# shellcheck shell=bash disable=SC2154
# The fixed part of the batch script of `eessi-bot run`. It starts in the submission's directory.
# tools/runs/batch_script.py puts before it: run_mode, run_count, run_local_slots, run_gpus and
# run_container (its launcher). The last two may be empty.

# Once, rather than in the time of the first tasks.
[[ -z $run_container ]] || "$run_container" --fetch || exit

case $run_mode in
packed)
  # One step for the whole run: a step for each task costs the controller more than a short task
  # takes. Since Slurm 22.05, srun may not inherit --cpus-per-task.
  # Where a kill for memory ends the whole step, one task's would end all.
  [[ $(srun --help 2>&1) == *--oom-kill-step* ]] && run_spare_others=--oom-kill-step=0
  srun ${run_spare_others:+"$run_spare_others"} --job-name=tasks --distribution=cyclic \
    --kill-on-bad-exit=0 --wait=0 --mpi=none --input=none --export=ALL \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    ${run_gpus:+"--gpus-per-task=$run_gpus"} bash run-worker.sh slot
  ;;
array)
  bash run-worker.sh only "$SLURM_ARRAY_TASK_ID"
  run_status=$?
  ((run_status)) && [[ -e failed ]] && scancel --quiet --state=PENDING "$SLURM_ARRAY_JOB_ID"
  exit "$run_status"
  ;;
tacc)
  export LAUNCHER_WORKDIR=$PWD LAUNCHER_JOB_FILE=launcher-jobs
  export LAUNCHER_RMI=${LAUNCHER_RMI:-SLURM}
  export LAUNCHER_PLUGIN_DIR=${LAUNCHER_PLUGIN_DIR:-$LAUNCHER_DIR/plugins}
  "$LAUNCHER_DIR/paramrun"
  ;;
local)
  # The workers get the signal too, and this shell must outlast them.
  trap : TERM
  export SLURM_NTASKS=$run_local_slots SLURM_TASKS_PER_NODE=$run_local_slots
  for ((slot = 0; slot < run_local_slots; slot++)); do
    SLURM_PROCID=$slot bash run-worker.sh slot &
  done
  until wait; do :; done
  ;;
esac

rm -rf claims.*

# So that sacct, mail and `--dependency=afterok` tell the truth.
succeeded=$(sed -E 's|^\{"number": ([0-9]+),.*|../../tasks/\1/exit_status|' tasks.jsonl |
  xargs cat 2>/dev/null | grep -cx 0)
((succeeded += $(cat "../../succeeded/${PWD##*/}".*.jsonl 2>/dev/null | wc -l)))
echo "eessi-bot: $succeeded of $run_count tasks succeeded"
((succeeded == run_count))
