#!/bin/bash
# Checks every size, offset, constant and signature in src/abi against NVIDIA's headers, which it
# fetches if they are missing.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/fetch-nvidia.sh
/usr/bin/python3 tests/abi/compare.py src/abi "${SUBMETER_TOOLS:-${TMPDIR:-/tmp}/submeter-tools}/nvidia/include"
