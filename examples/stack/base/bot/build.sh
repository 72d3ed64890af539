#!/usr/bin/env bash
# Builds the easystacks that the pull request changes, and packs the installations.
set -euo pipefail
shopt -s nullglob
# shellcheck source-path=SCRIPTDIR source=common.sh
source bot/common.sh

# Goes to the log, and by way of bot/check-build.sh to the pull request.
note() {
  echo "$*" | tee -a "$work/build-notes"
}

# job_setting KEY DEFAULT
job_setting() {
  local value
  value=$(sed -n "s/^$1 = //p" cfg/job.cfg 2>/dev/null) || true
  echo "${value:-$2}"
}

# An easyconfig is Python. Prints one of its parameters, a list as one item per line.
parameter() {
  python3 -c '
import runpy, sys
value = runpy.run_path(sys.argv[1], {"SYSTEM": None}).get(sys.argv[2]) or ""
print("\n".join(value) if isinstance(value, list) else value)' "easyconfigs/$1" "$2"
}

changed_easystacks() {
  local diffs=([0-9]*.diff)
  ((${#diffs[@]} == 0)) || sed -n 's,^+++ b/\(easystacks/.*\.yml\)\t\?$,\1,p' "${diffs[0]}"
}

build_with_easybuild() {
  # A failed build's logs stay here. EasyBuild would turn a space in this path into an X.
  local tmp=$work/tmp
  [[ $tmp =~ ^[[:alnum:]_/.-]+$ ]] || tmp=${TMPDIR:-/tmp}
  local options=(
    --prefix="$work" --tmpdir="$tmp" --sourcepath="$PWD/sources" --robot="$PWD/easyconfigs"
    # A site may have set these, and the sandbox would not let EasyBuild write there.
    --installpath="$work" --buildpath="$work/build" --repositorypath="$work/ebfiles_repo"
    --parallel="$BUILD_CORES"
    # With Rich installed, the default style breaks lines at 80 columns, also inside paths.
    --output-style=no_color
    # These packages hold nothing that is linked, and RPATH checks would need binutils.
    --disable-rpath
  )
  ((EUID != 0)) || options+=(--allow-use-as-root-and-accept-consequences)
  eb --easystack="$1" --include-easyblocks='easyblocks/*.py' "${options[@]}"
}

build_directly() {
  local easyconfig module directory source step command
  while read -r -u 3 easyconfig; do
    module=$(parameter "$easyconfig" name)/$(parameter "$easyconfig" version) || return
    directory=$work/build/$module
    echo "== building and installing $module..."
    mkdir -p "$directory" "$work/software/$module"
    for source in $(parameter "$easyconfig" sources); do
      cp "sources/$source" "$directory" || return
    done
    for step in build test; do
      echo "== ${step}ing..."
      command=$(parameter "$easyconfig" "${step}_cmd")
      (cd "$directory" && bash -c "$command") || return
    done
    echo "== installing..."
    cp -R "$directory/." "$work/software/$module" || return
  done 3< <(sed -n 's/^ *- *\([^ :]*\.eb\).*/\1/p' "$1")
}

mkdir -p "$work"/{software,modules,tmp}
# Outside Slurm, leave some of a large machine to its other users.
export BUILD_CORES=${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-$(($(nproc) < 4 ? $(nproc) : 4))}}
# Debian keeps Lmod off PATH.
export LMOD_CMD=${LMOD_CMD:-$(command -v lmod || echo /usr/share/lmod/lmod/libexec/lmod)}

mapfile -t easystacks < <(changed_easystacks)
if ((${#easystacks[@]} == 0)); then
  note "The pull request changes no easystack, so there is nothing to build."
  touch "$work/succeeded"
  exit
fi

build=build_directly
if [[ ! -x $LMOD_CMD ]]; then
  note "Lmod is not installed, so the easyconfigs' commands run directly, without EasyBuild."
elif ! command -v eb >/dev/null; then
  note "eb is not on PATH, so the easyconfigs' commands run directly, without EasyBuild."
else
  note "Building with EasyBuild."
  build=build_with_easybuild
fi

for easystack in "${easystacks[@]}"; do
  "$build" "$easystack" || {
    status=$?
    note "$easystack failed with exit status $status."
    exit "$status"
  }
done

for installation in "$work"/software/*/*/; do
  installation=${installation#"$work/software/"}
  note "Installed ${installation%/}."
done

target=$(job_setting os_type linux)/$(job_setting software_subdir "$(uname -m)")
tarball=eessi-$(job_setting repo_version example)-software-${target//\//-}-$(date +%s).tar.gz
tar -czf "$tarball" -C "$work" software modules
note "Packed $tarball."
echo "$tarball" >"$work/artefact"
touch "$work/succeeded"
