#!/usr/bin/env bash
# Unpacks the tarball in another place, as a deployment would, and checks each program there.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=common.sh
source bot/common.sh

tarball=$(artefact) || exit 0
echo "Unpacking $tarball." | tee "$work/test-notes"
mkdir -p "$work/unpacked"
tar -xzf "$tarball" -C "$work/unpacked"
cd "$work/unpacked/software"

status=0
for program in */*/*.py; do
  outcome=passed
  (cd "${program%/*}" && python3 "${program##*/}" check) || outcome=failed status=1
  echo "${program%/*} $outcome." | tee -a "$work/test-notes"
done
((status != 0)) || touch "$work/tests-passed"
exit "$status"
