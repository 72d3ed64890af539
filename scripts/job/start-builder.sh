# shellcheck shell=bash disable=SC2154
# The fixed part of the script of the bot's own builder. tools/builder/staging.py puts before it
# bot_staging and the site's settings. They are not read from cfg/job.cfg, which a hook can change.
#
# There is no `set -eu`, because a site's script is sourced into this shell.

bot_job_dir=$PWD
# The bot's own umask may keep its files private, but users have to reach the software. A site's
# script and EasyBuild's `umask` can still choose another.
umask go+rx
# The job directory may be the checkout, from which nothing is to be run outside the sandbox.
cd "$bot_staging" || exit 1
[[ $bot_http_proxy ]] && export http_proxy=$bot_http_proxy
[[ $bot_https_proxy ]] && export https_proxy=$bot_https_proxy
if [[ -r $bot_site_script ]]; then
  # shellcheck source=/dev/null
  source "$bot_site_script"
  set +euf
elif [[ $bot_site_script ]]; then
  echo "eessi-bot warning: cannot read site_config_script $bot_site_script; going on without it" >&2
fi

# Debian keeps Lmod off PATH, and only a login shell gets this variable.
bot_lmod=/usr/share/lmod/lmod/libexec/lmod
[[ ! $LMOD_CMD && -x $bot_lmod ]] && export LMOD_CMD=$bot_lmod
if ((${#bot_modules[@]})); then
  # The function doesn't survive a shell that isn't bash on the way here.
  type module &>/dev/null || module() { eval "$("$LMOD_CMD" bash "$@")"; }
  if ! module load "${bot_modules[@]}"; then
    echo "eessi-bot error: load_modules in app.cfg fails on $HOSTNAME: ${bot_modules[*]}" >&2
    exit 1
  fi
fi

cd "$bot_job_dir" || exit 1
# `doctor` tries a command in this environment.
(($#)) && [[ $1 != --shell ]] && exec "$@"
# PATH comes last: it may lead to the bot's own Python, built for another CPU.
for bot_python in /usr/bin/python3 /usr/libexec/platform-python python3; do
  "$bot_python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 6))' 2>/dev/null &&
    exec "$bot_python" -ISB "$bot_staging/builder" "$@"
done
echo "eessi-bot error: $HOSTNAME has no python3 of version 3.6 or later" >&2
exit 1
