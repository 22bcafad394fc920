#!/bin/sh
# Runs bin/submeter on this machine's glibc or, if that is too old for it, on the one in glibc/.
set -eu
here=$(dirname "$(readlink -f "$0")")

if "$here/bin/submeter" --help >/dev/null 2>&1; then
  exec "$here/bin/submeter" "$@"
fi
# --library-path replaces LD_LIBRARY_PATH, through which containers often find the driver.
exec "$here"/glibc/ld-linux*.so.* --library-path "$here/glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
  "$here/bin/submeter" "$@"
