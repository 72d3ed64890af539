#!/usr/bin/env bash
# `eessi-bot job-manager` under the original bot's name, with the active environment's python3.
exec python3 "$(dirname "$(readlink -f "$0")")/eessi_bot_job_manager.py" "$@"
