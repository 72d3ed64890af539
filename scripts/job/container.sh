# shellcheck shell=bash disable=SC2154,SC2317,SC2329
# Runs a command in an image: `--fetch`, or `-- COMMAND ARG...`.
#
# tools/container.py puts before it bot_directory, and each field of its Container as bot_FIELD.
# Globals have that prefix, because a site's script is sourced into this shell.

bot_say() { echo "eessi-bot: $*" >&2; }

# A prefix of its own, since a comment's excerpt leaves out the lines of bot_say.
bot_fail() {
  echo "eessi-bot error: $*" >&2
  exit 125
}

# Sets bot_path to $1 with $VAR and ${VAR} replaced. Unlike eval it runs nothing.
bot_expand() {
  local bot_rest=$1 bot_name
  local bot_pattern='[$]([A-Za-z_][A-Za-z0-9_]*)|[$][{]([A-Za-z_][A-Za-z0-9_]*)[}]'
  bot_path=
  while [[ $bot_rest =~ $bot_pattern ]]; do
    bot_name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    if [[ -z ${!bot_name} ]]; then
      echo "eessi-bot error: $1 needs \$$bot_name, which is not set on $HOSTNAME" >&2
      return 1
    fi
    bot_path+=${bot_rest%%"${BASH_REMATCH[0]}"*}${!bot_name}
    bot_rest=${bot_rest#*"${BASH_REMATCH[0]}"}
  done
  bot_path+=$bot_rest
}

bot_find_runtime() { bot_runtime=$(type -P apptainer || type -P singularity); }

bot_set_up_site() {
  [[ $bot_http_proxy ]] && export http_proxy=$bot_http_proxy
  [[ $bot_https_proxy ]] && export https_proxy=$bot_https_proxy
  if [[ -r $bot_site_script ]]; then
    # shellcheck source=/dev/null
    source "$bot_site_script" >&2 </dev/null || true
    set +euf
    cd "$bot_work" || bot_fail "cannot return to $bot_work"
  fi
  bot_find_runtime && return
  if ((${#bot_modules[@]})); then
    if type module &>/dev/null; then
      module load "${bot_modules[@]}" >&2
    elif [[ -x $LMOD_CMD ]]; then
      # The function doesn't survive a shell that isn't bash on the way here.
      eval "$("$LMOD_CMD" bash load "${bot_modules[@]}")"
    fi
  fi
  bot_find_runtime ||
    bot_fail "cannot run in $bot_image: $HOSTNAME has neither apptainer nor singularity on its" \
      "PATH. Load its module before submitting; for builds, set load_modules or site_config_script."
}

# Fetches into bot_claim, a directory that is ours, and points the link $1 at the result.
bot_pull() {
  local link=$1 draft=$bot_claim/$HOSTNAME.$$.sif digest
  trap 'kill $bot_beat $bot_puller 2>/dev/null; rm -rf -- "$bot_claim"' EXIT
  while kill -0 $$ && touch -c -- "$bot_claim"; do sleep 5; done </dev/null &>/dev/null &
  bot_beat=$!
  bot_say "fetching $bot_image into ${link%/*}"
  # The runtime's own cache would keep a second copy, and is not safe for several nodes.
  "$bot_runtime" --quiet pull --disable-cache "$draft" "$bot_image" >&2 </dev/null &
  bot_puller=$!
  # A web server may answer with a login page, which must not stay in the cache.
  if wait "$bot_puller" && "$bot_runtime" sif header "$draft" >/dev/null &&
    digest=$(sha256sum <"$draft"); then
    digest=sha256-${digest%% *}.sif
    # The data must be on disk before its name is. No step replaces a file that may be in use.
    sync -- "$draft"
    mv -n -- "$draft" "${link%/*}/$digest" 2>/dev/null
    [[ -e $link ]] || rm -f -- "$link"
    ln -sT -- "$digest" "$link" 2>/dev/null
  fi
  kill "$bot_beat"
  trap - EXIT
  rm -rf -- "$bot_claim"
  [[ -e $link ]] ||
    bot_fail "cannot fetch $bot_image on $HOSTNAME, and it is not in the cache. Check its name," \
      "and that compute nodes can reach it, perhaps through https_proxy; or name a local SIF file."
  # With what killed jobs have left.
  rm -rf -- "$link".fetching.*
}

# Returns once the link $1 leads to the image.
#
# mkdir is atomic on shared file systems, where flock may hold on one node only. A claim that is no
# longer touched is a killed job's. It is not removed, which two could do in turn, but outbid by the
# next number. A mistake about that costs a second download, never a broken image.
bot_fetch_once() {
  local link=$1 number=0 touched waiting='' refusals=0
  until [[ -e $link ]]; do
    bot_claim=$link.fetching.$number
    if mkdir -- "$bot_claim" 2>/dev/null; then
      if [[ -e $link ]]; then rm -rf -- "$bot_claim"; else bot_pull "$link"; fi
    elif ! touched=$(stat -c %Y -- "$bot_claim" 2>/dev/null); then
      # Given up just now, or the cache is full or read-only.
      ((++refusals < 5)) || bot_fail "cannot fetch $bot_image: cannot write to ${link%/*}"
      sleep 0.2
    elif (($(date +%s) - touched > 120)); then
      number=$((number + 1))
    else
      [[ $waiting ]] || bot_say "waiting for another job or task to fetch $bot_image"
      waiting=yes refusals=0
      sleep 1
    fi
  done
}

# Sets bot_file to the image's file or directory.
bot_find_image() {
  local architecture cache pin key link
  if [[ $bot_image != *://* && $bot_image != sha256:* ]]; then
    bot_expand "$bot_image" || exit 125
    bot_file=$bot_path
    [[ -r $bot_file ]] || bot_fail "cannot read the image $bot_file on $HOSTNAME"
    return
  fi

  # The pin keeps a job's tasks on one image, even if the tag is refreshed meanwhile.
  architecture=$(uname -m)
  pin=$bot_directory/_bot_image.$architecture
  bot_file=$(readlink -e -- "$pin") && return

  bot_expand "${bot_cache_directory:-${XDG_CACHE_HOME:-$HOME/.cache}/eessi-bot}" || exit 125
  cache=$bot_path/images/$architecture
  if [[ $bot_image == sha256:* ]]; then
    link=$cache/${bot_image/:/-}.sif
    [[ -e $link ]] || bot_fail "there is no image $bot_image in $cache. Name it by its URI."
  else
    key=$(sha256sum <<<"$bot_image")
    link=${bot_image//[^A-Za-z0-9.-]/_}
    link=$cache/${link:0:120}-${key:0:16}
    mkdir -p -- "$cache" || bot_fail "cannot fetch $bot_image: cannot make $cache"
    bot_fetch_once "$link"
  fi
  bot_file=$(readlink -e -- "$link") || bot_fail "$link was removed while this job was starting"
  if ln -sT -- "$bot_file" "$pin" 2>/dev/null; then
    key=${bot_file##*/sha256-}
    bot_say "using $bot_image (sha256:${key%.sif})"
  fi
}

# The first bind to a place wins, and the image's root is never covered.
bot_bind() {
  local bind=$1 place
  [[ $bind == /* ]] || bind=$bot_work/$bind
  place=${bind#*:}
  place=${place%:*}
  [[ $place == / || $bot_bound == *",${place%/},"* ]] && return
  bot_bound+=${place%/},
  bot_options+=(--bind "$bind")
}

bot_choose_options() {
  local bot_each
  bot_options=(--pwd "$bot_work") bot_bound=,
  for bot_each in "${bot_binds[@]}"; do
    bot_expand "$bot_each" || exit 125
    [[ -e ${bot_path%%:*} ]] || bot_fail "cannot bind ${bot_path%%:*}: it is not on $HOSTNAME"
    bot_bind "$bot_path"
  done
  for bot_each in "$bot_work" "$(pwd -P)" "$bot_directory" "$TMPDIR"; do
    # The runtime binds the current directory by itself, unless the site has turned that off.
    [[ -d $bot_each && $bot_each != *[:,]* ]] && bot_bind "$bot_each"
  done
  [[ -r $bot_site_script ]] && bot_bind "$bot_site_script"
  for bot_each in "${bot_directories[@]}"; do
    if bot_expand "$bot_each" && mkdir -p -- "$bot_path"; then
      bot_bind "$bot_path"
    else
      bot_say "going on without $bot_each in the container"
    fi
  done
  # Slurm sets CUDA's variable for AMD's GPUs too, and older versions to NoDevFiles for none.
  if [[ $SLURM_JOB_GPUS$SLURM_STEP_GPUS${CUDA_VISIBLE_DEVICES#NoDevFiles} ]]; then
    if [[ -e /dev/kfd && ! -e /dev/nvidiactl ]]; then
      bot_options+=(--rocm)
    else
      bot_options+=(--nv)
    fi
  fi
}

[[ $1 == --fetch || ($1 == -- && $# -gt 1) ]] || bot_fail "usage: $0 --fetch | -- COMMAND ARG..."
bot_work=$PWD
bot_set_up_site
bot_find_image
[[ $1 == --fetch ]] && exit 0
bot_choose_options
export PYTHONUNBUFFERED=1
# No --pid or --contain: the sampler and Slurm find the work as ordinary children.
exec "$bot_runtime" --quiet exec "${bot_options[@]}" "$bot_file" "${@:2}"
