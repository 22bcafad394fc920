#!/bin/bash
# Stands in for nvidia-container-runtime: runc, after giving the driver to a container that asks for it.
set -eu

previous=
for argument; do
  if [[ $previous == --bundle ]] && grep -q '"NVIDIA_VISIBLE_DEVICES=' "$argument/config.json"; then
    /usr/bin/python3 -I "${0%/*}/inject_driver.py" "$argument/config.json"
  fi
  previous=$argument
done
exec runc "$@"
