#!/usr/bin/env bash
# `eessi-bot event-handler`, with the python3 of the active environment.
exec python3 "$(dirname "$(readlink -f "$0")")/eessi_bot_event_handler.py" "$@"
