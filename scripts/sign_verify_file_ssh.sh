#!/usr/bin/env bash
# Signs FILE as FILE.sig. It is a script so that it can run in a container, and so that a site's
# own upload script can call it. A key's passphrase is taken from KEY_PASSPHRASE.
set -euo pipefail

usage() {
  echo "usage: $0 --sign --private-key KEY --file FILE --namespace NAME" >&2
  echo "verify: ssh-keygen -Y verify -f ALLOWED_SIGNERS -I WHO -n NAME -s FILE.sig <FILE" >&2
  exit 2
}

sign='' key='' file='' namespace=''
while (($#)); do
  case $1 in
    --sign) sign=yes && shift && continue ;;
    --private-key) key=${2-} ;;
    --file) file=${2-} ;;
    --namespace) namespace=${2-} ;;
    *) usage ;;
  esac
  shift 2 || usage
done
[[ $sign && $key && $file && $namespace ]] || usage

umask 077
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Rewriting a copy turns a PEM key into OpenSSH's format. The passphrase goes in through a pipe,
# since every user of the host can read a command line.
cat -- "$key" >"$scratch/key"
unset DISPLAY WAYLAND_DISPLAY SSH_ASKPASS_REQUIRE SSH_AUTH_SOCK
ssh-keygen -q -p -N '' -f "$scratch/key" >/dev/null < <(printf '%s\n' "${KEY_PASSPHRASE-}")

ssh-keygen -q -Y sign -f "$scratch/key" -n "$namespace" <"$file" >"$scratch/signature"
rm -f -- "$file.sig"
umask 022
cat "$scratch/signature" >"$file.sig"
