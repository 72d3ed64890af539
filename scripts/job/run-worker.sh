# shellcheck shell=bash
# Starts run_worker.py, from a submission's directory, under the node's own Python.
# PATH comes last: it may lead to a Python built for another CPU.
for python in /usr/bin/python3 /usr/libexec/platform-python python3; do
  "$python" -IS -c 'import sys; sys.exit(sys.version_info < (3, 6))' 2>/dev/null &&
    exec "$python" -IBS run_worker.py "$@"
done
echo "eessi-bot: $HOSTNAME has no python3 of version 3.6 or later" >&2
exit 127
