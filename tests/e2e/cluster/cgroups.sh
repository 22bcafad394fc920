# shellcheck shell=bash
# The node's cgroups. $DIR/cgroups lists them, since a later call may come from another cgroup.

CGROUP_NAME=submeter-e2e-$(cksum <<<"$DIR" | cut -d' ' -f1)
NODE_MEMORY=6G

is_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# On v1 the node goes below the caller in each hierarchy, so that the caller's limits still hold.
# On v2 a cgroup with processes cannot hand controllers down, so it goes below the root.
choose_cgroups() {
  local controllers path
  if is_cgroup_v2; then
    echo "/sys/fs/cgroup/$CGROUP_NAME"
  else
    while IFS=: read -r _ controllers path; do
      awk -v want="${controllers%%,*}" -v path="${path%/}/$CGROUP_NAME" '$2 ~ "^/sys/fs/cgroup" &&
        (want == "" ? $3 == "cgroup2" : $3 == "cgroup" && index("," $4 ",", "," want ",")) {
          print $2 path; exit }' /proc/self/mounts
    done </proc/self/cgroup
  fi >"$DIR/cgroups"
}

hand_down_controllers() {
  is_cgroup_v2 || return 0
  sed -E 's/[^ ]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
}

# Each has a leaf, `system`, for the node's own services.
make_cgroups() {
  local cgroup dir file
  choose_cgroups
  hand_down_controllers
  while read -r cgroup; do
    for dir in "$cgroup" "$cgroup/system"; do
      mkdir -p "$dir"
      if ! is_cgroup_v2 && [[ -e $dir/cpuset.cpus ]]; then # a new v1 cpuset accepts no process
        for file in cpuset.{cpus,mems}; do cat "$dir/../$file" >"$dir/$file"; done
      fi
    done
    for file in "$cgroup"/memory.{limit_in_bytes,max}; do
      [[ ! -e $file ]] || echo "$NODE_MEMORY" >"$file"
    done
  done <"$DIR/cgroups"
}

enter_cgroups() { # [LEAF]
  local cgroup
  while read -r cgroup; do echo $$ >"$cgroup/${1:-.}/cgroup.procs"; done <"$DIR/cgroups"
}

# Mounted afresh in the node's cgroup namespace, each hierarchy has the node's cgroup as its root:
# the kubelet sees no other, and pods get a real node's /kubepods/... paths.
remount_cgroups() {
  local mounts dir type options
  mounts=$(awk '$2 ~ "^/sys/fs/cgroup" && $3 ~ /^cgroup2?$/ {print $2, $3, $4}' /proc/self/mounts)
  umount -R /sys/fs/cgroup
  mount -t sysfs sysfs /sys # lists the node's interfaces, not the machine's
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r dir type options; do
    mkdir -p "$dir"
    mount -t "$type" -o "$options" "$type" "$dir"
  done <<<"$mounts"
  hand_down_controllers
}

# Prints the pid, as the machine sees it, of the node's process 1. It is found through our own
# cgroup, so a stale pid file can never name a stranger.
init_pid() {
  local procs pid
  [[ -s $DIR/cgroups ]] || return 1
  procs=$(head -n 1 "$DIR/cgroups")/system/cgroup.procs
  [[ -e $procs ]] || return 1
  for pid in $(<"$procs"); do
    grep -qsP '^NSpid:.*\d\t1$' "/proc/$pid/status" && echo "$pid" && return 0
  done
  return 1
}

# Ending process 1 ends everything in the node's pid namespace. It is looked for on every try,
# since a node that is interrupted while it boots may not have one yet.
remove_cgroup() {
  local pid
  if pid=$(init_pid); then kill -KILL "$pid"; fi
  [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} +
}

remove_cgroups() {
  local cgroup
  [[ -e $DIR/cgroups ]] || return 0
  while read -r cgroup; do wait_for "$cgroup to empty" remove_cgroup "$cgroup"; done <"$DIR/cgroups"
  rm -f "$DIR/cgroups"
}
