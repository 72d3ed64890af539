#!/bin/bash
# A small job that merges another job's Slurm profile, for sites where the bot's host can't reach
# the profile directory.
#
#   merge-profile.sh JOB_ID MERGED_FILE DONE_MARKER
scratch=$(mktemp -d "$2.XXXXXX") && cd "$scratch" || exit
sh5util -j "$1" -o merged.h5 && mv -fT merged.h5 "$2"
cd .. && rm -rf -- "$scratch" "$3"
: >"$3"
