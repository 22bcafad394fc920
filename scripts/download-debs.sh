#!/usr/bin/env bash
# Downloads Debian packages into FOLDER, which it empties first. Private lists leave the machine's apt state
# alone, and nothing is installed. Needs no root.
#
#   download-debs.sh FOLDER "SUITE SECTION" PACKAGE...
set -euo pipefail

die() {
  echo "download-debs.sh: $*" >&2
  exit 1
}

(($# >= 3)) || die 'usage: download-debs.sh FOLDER "SUITE SECTION" PACKAGE...'
apt=$1 keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[[ -e $keyring ]] || die "$keyring is missing; install the package debian-archive-keyring"
# shellcheck disable=SC2016 # $(REPO_URI) is apt's placeholder: reuse the configured mirror
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/\/debian\/$/ && !seen++')
[[ -n $mirror ]] || die "apt has no Debian mirror to take ${*:3} from: this needs Debian 12 or 13"

rm -rf "$apt"
mkdir -p "$apt"/{lists/partial,cache/archives/partial,none}
: >"$apt/status"
echo "deb [signed-by=$keyring] $mirror $2" >"$apt/sources.list"
options=(-qq -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts="$apt/none"
  -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt/cache")
apt-get "${options[@]}" update
if ((EUID == 0)); then chown _apt "$apt"; fi # root's apt downloads as this user
cd "$apt"
apt-get "${options[@]}" download "${@:3}"
