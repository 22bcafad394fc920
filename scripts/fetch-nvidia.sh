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

# Private lists and dpkg-deb -x leave the machine's apt state alone and install no driver.
fetch_nvidia_smi() {
  local apt=$DIR/apt keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror
  [[ -e $keyring ]] || die "$keyring is missing; install the package debian-archive-keyring"
  echo "Fetching nvidia-smi from Debian 12's non-free section"
  # shellcheck disable=SC2016 # $(REPO_URI) is apt's placeholder: reuse the configured mirror
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/$/ && !seen++')
  rm -rf "$apt"
  mkdir -p "$apt"/{lists/partial,cache/archives/partial,none}
  : >"$apt/status"
  echo "deb [signed-by=$keyring] ${mirror:-http://deb.debian.org/debian} bookworm non-free" >"$apt/sources.list"
  local options=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts="$apt/none"
    -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt/cache")
  apt-get "${options[@]}" update
  if ((EUID == 0)); then chown _apt "$apt"; fi # apt downloads as this user
  (cd "$apt" && apt-get "${options[@]}" download nvidia-smi)
  local version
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
