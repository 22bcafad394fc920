#!/bin/bash
# Checks every size, offset, constant and signature in src/abi against NVIDIA's headers, which it
# fetches if they are missing. Then shows that the check catches wrong declarations.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/fetch-nvidia.sh
/usr/bin/python3 tests/abi/compare.py src/abi "${SUBMETER_TOOLS:-${TMPDIR:-/tmp}/submeter-tools}/nvidia/include"
/usr/bin/python3 -m pytest tests/abi
