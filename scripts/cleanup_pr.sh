#!/usr/bin/env bash
# Deletes the tarballs of one pull request's finished jobs, and keeps the logs.
set -euo pipefail

usage="usage: ${0##*/} [-b|--jobs-base-dir DIR] [-r|--repo OWNER/NAME] [-D|--dry-run] PR_NUMBER"
fail() {
  printf '%s\n' "$1" "$usage" >&2
  exit 1
}

base=$PWD
number=
repo=
action=(-printf 'deleting %p\n' -delete)
while (($#)); do
  case $1 in
    -b | --jobs-base-dir)
      (($# > 1)) || fail "$1 needs a directory."
      base=$2
      shift
      ;;
    -r | --repo)
      (($# > 1)) || fail "$1 needs a repository."
      repo=${2,,}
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

# A packed build's link is named JOBID.N, and its files JOBID.
files_of() {
  local name=${1##*/}
  echo "$1/_bot_job${name%%.*}"
}

# Repositories share the directory pr_N, so only a job's metadata tells whose it is.
shopt -s nullglob
links=()
repos=
for link in "$base"/[0-9][0-9][0-9][0-9].[0-9][0-9]/"pr_$number"/[0-9]*; do
  metadata=$(files_of "$link").metadata
  [[ -L $link && -f $metadata && $(realpath "$link") == "$(realpath "${link%/*}")"/* ]] || continue
  its_repo=$(sed -n '/^repo *= */{s///p;q}' "$metadata")
  [[ -z $repo || ${its_repo,,} == "$repo" ]] || continue
  links+=("$link")
  [[ "$repos " == *" ${its_repo,,} "* ]] || repos+=" ${its_repo,,}"
done
((${#links[@]})) || fail "$base has no jobs of pull request $repo#$number."
[[ $repos != " "*" "* ]] ||
  fail "Several repositories have a pull request $number:$repos. Choose one with --repo."

echo "pull request$repos#$number"
for link in "${links[@]}"; do
  files=$(files_of "$link")
  tarballs=(\( -name '*[0-9].tgz' -o -name '*tar.gz' \))
  # The later jobs of the bot's own builder read the checkout. Its artefact is made at the end.
  [[ -e $link/_bot_order.json ]] && tarballs=(-maxdepth 1 -name 'eessi-*.tar.gz')
  # The original bot's jobs have no markers, and write their test result last.
  if [[ -e $files.done || (! -e $files.started && -e $files.test) ]]; then
    find "$link/" "${tarballs[@]}" -type f "${action[@]}"
  else
    echo "keeping job ${link##*/}, which may still be running"
  fi
done
