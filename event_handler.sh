#!/usr/bin/env bash
# `eessi-bot event-handler` under the original bot's name, with the active environment's python3.
exec python3 "$(dirname "$(readlink -f "$0")")/eessi_bot_event_handler.py" "$@"
