#!/usr/bin/env bash
# Tells the bot how bot/build.sh went.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source bot/common.sh

status=FAILURE
[[ ! -f $work/succeeded ]] || status=SUCCESS

{
  echo "[RESULT]"
  verdict "$status" "$work/build-notes"
  echo "artefacts ="
  if tarball=$(artefact); then echo "    $tarball"; fi
} >"_bot_job$SLURM_JOB_ID.result"
