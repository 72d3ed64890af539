#!/usr/bin/env bash
# Tells the bot how bot/test.sh went.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source bot/common.sh

{
  echo "[TEST]"
  if [[ -f $work/tests-passed ]]; then
    verdict SUCCESS "$work/test-notes"
  elif [[ -f $work/test-notes ]]; then
    verdict FAILURE "$work/test-notes"
  else
    echo "comment_description = No tests ran."
    echo "status = UNKNOWN"
  fi
} >"_bot_job$SLURM_JOB_ID.test"
