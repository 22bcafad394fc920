# shellcheck shell=bash
# Installs the cluster's programs under $TOOLS, with a link to each in $TOOLS/bin.

SYSTEM_PACKAGES=(iproute2 openssl util-linux mount hostname python3-pytest python3-grpcio python3-yaml)
# Debian's Prometheus is built without Kubernetes discovery.
CONDA_PACKAGES=(kubernetes-{server,node,client}"=1.34.3" etcd "runc=1.4.1" prometheus)
# From Debian 13, whose containerd has CDI. They run on Debian 12.
UNPACKED_PACKAGES=(containerd containernetworking-plugins promtool busybox-static)

install_system_packages() {
  local package missing=() apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  for package in "${SYSTEM_PACKAGES[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || apt_get=(sudo "${apt_get[@]}")
  "${apt_get[@]}" update
  "${apt_get[@]}" install -y --no-install-recommends "${missing[@]}"
}

# Private package lists and dpkg-deb -x leave the machine's apt state alone and start no service.
unpack_debian_packages() {
  local apt=$TOOLS/apt mirror deb
  # shellcheck disable=SC2016 # $(REPO_URI) is apt's placeholder
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p) ||
    die "apt has no Debian mirror to take containerd from: the cluster needs Debian 12 or 13"
  mkdir -p "$apt"/{lists/partial,cache/archives/partial,none}
  : >"$apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$apt/sources.list"
  local options=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts="$apt/none"
    -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt/cache")
  apt-get "${options[@]}" update
  ((EUID != 0)) || chown _apt "$apt" # root's apt downloads as this user
  (cd "$apt" && apt-get "${options[@]}" download "${UNPACKED_PACKAGES[@]}")
  for deb in "$apt"/*.deb; do dpkg-deb -x "$deb" "$TOOLS/deb"; done
  rm -rf "$apt"
}

install_tools() (
  command -v apt-get >/dev/null || die "needs apt-get: the cluster runs on Debian 12 or 13"
  mkdir -p "$TOOLS_ROOT"
  exec 9>"$TOOLS.lock"
  flock 9
  local wanted="${CONDA_PACKAGES[*]} ${UNPACKED_PACKAGES[*]}"
  if ! grep -qsxF "$wanted" "$TOOLS/installed"; then
    command -v micromamba >/dev/null ||
      die "needs micromamba on PATH, to install Kubernetes and Prometheus from conda-forge"
    echo "Installing into $TOOLS: $wanted"
    rm -rf "$TOOLS"
    micromamba create -q -y -p "$TOOLS/conda" --override-channels -c conda-forge "${CONDA_PACKAGES[@]}"
    unpack_debian_packages
    mkdir "$TOOLS/bin"
    ln -sfr "$TOOLS"/conda/bin/* "$TOOLS"/deb/usr/bin/* "$TOOLS/bin"
    echo "$wanted" >"$TOOLS/installed"
  fi
  install_system_packages
)
