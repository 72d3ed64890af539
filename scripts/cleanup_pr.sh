#!/usr/bin/env bash
# Deletes the tarballs in one pull request's job directories, and keeps the logs.
set -euo pipefail

usage="usage: ${0##*/} [-b|--jobs-base-dir DIR] [-D|--dry-run] PR_NUMBER"
fail() {
  printf '%s\n' "$1" "$usage" >&2
  exit 1
}

base=$PWD
number=
action=(-printf 'deleting %p\n' -delete)
while (($#)); do
  case $1 in
    -b | --jobs-base-dir)
      (($# > 1)) || fail "$1 needs a directory."
      base=$2
      shift
      ;;
    -D | --dry-run) action=(-printf 'would delete %p\n') ;;
    -h | --help)
      echo "$usage"
      exit
      ;;
    *)
      [[ $1 =~ ^[0-9]+$ && -z $number ]] || fail "Unexpected argument: $1"
      number=$1
      ;;
  esac
  shift
done
[[ -n $number ]] || fail "The pull request's number is missing."
[[ -d $base ]] || fail "$base is not a directory."
[[ $base == /* ]] || base=$PWD/$base

shopt -s nullglob
directories=("$base"/[0-9][0-9][0-9][0-9].[0-9][0-9]/"pr_$number"/)
((${#directories[@]})) || fail "$base has no job directories of pull request $number."
find "${directories[@]}" -type f \( -name '*[0-9].tgz' -o -name '*tar.gz' \) "${action[@]}"
