#!/bin/bash
# Fetches what the simulator and src/abi are checked against: NVIDIA's headers, nvidia-smi,
# nvidia-ml-py and gpustat. Needs micromamba and apt, not root. Does nothing when they are there.
#
#   $SUBMETER_TOOLS/nvidia/include   nvml.h and cuda.h
#   $SUBMETER_TOOLS/nvidia/bin       nvidia-smi, gpustat, and a python that has pynvml
set -euo pipefail

DIR=${SUBMETER_TOOLS:-${TMPDIR:-/tmp}/submeter-tools}/nvidia
# The simulator imitates the private table of this branch of nvidia-smi; see docs/simulator.md.
SMI_BRANCH=535

die() {
  echo "fetch-nvidia.sh: $*" >&2
  exit 1
}

fetch_conda_packages() {
  command -v micromamba >/dev/null || die "micromamba is not installed; see https://mamba.readthedocs.io"
  echo "Fetching NVIDIA's headers, nvidia-ml-py and gpustat from conda-forge"
  rm -rf "$DIR/conda"
  micromamba create -q -y -p "$DIR/conda" -c conda-forge \
    nvidia-ml-py gpustat 'cuda-nvml-dev=13' 'cuda-cudart-dev_linux-64=13'
  ln -sfn conda/targets/x86_64-linux/include "$DIR/include"
  ln -sf ../conda/bin/python ../conda/bin/gpustat "$DIR/bin/"
}

# Only unpacked, so that no driver is installed.
fetch_nvidia_smi() {
  local apt=$DIR/apt version
  echo "Fetching nvidia-smi from Debian 12's non-free section"
  "$(dirname "$0")/download-debs.sh" "$apt" "bookworm non-free" nvidia-smi
  version=$(dpkg-deb -f "$apt"/nvidia-smi_*.deb Version)
  [[ $version == "$SMI_BRANCH".* ]] || die "Debian now has nvidia-smi $version; the simulator knows $SMI_BRANCH"
  dpkg-deb -x "$apt"/nvidia-smi_*.deb "$apt/unpacked"
  echo "${version%-*}" >"$DIR/driver-version"
  install -m 755 "$(find "$apt/unpacked" -type f -name nvidia-smi -perm -u+x)" "$DIR/bin/nvidia-smi"
  rm -rf "$apt"
}

mkdir -p "$DIR/bin"
exec 9>"$DIR/lock"
flock 9
[[ -e $DIR/bin/nvidia-smi ]] || fetch_nvidia_smi
[[ -e $DIR/bin/gpustat ]] || fetch_conda_packages
