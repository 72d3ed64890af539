#!/usr/bin/env bash
# `eessi-bot job-manager`, with the python3 of the active environment.
exec python3 "$(dirname "$(readlink -f "$0")")/eessi_bot_job_manager.py" "$@"
