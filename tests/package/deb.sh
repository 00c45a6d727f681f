#!/usr/bin/env bash
# Makes a build's .deb, and checks and runs it, without installing it into the system.
# Usage: deb.sh BUILD_DIR
set -euo pipefail

build=$(realpath -e "${1:?expected a build folder}")
# shellcheck source=tests/package/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

umask 077
cpack --config "$build/CPackConfig.cmake" -B "$scratch"
deb=$(echo "$scratch"/ranksim_*.deb)

expect_field() {
  local value
  value=$(dpkg-deb --field "$deb" "$1")
  [[ $value =~ $2 ]] || fail "$1 is '$value'; expected a match of '$2'"
}

version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build/CMakeCache.txt")
expect_field Package '^ranksim$'
expect_field Version "^$version\$"
expect_field Architecture "^$(dpkg --print-architecture)\$"
expect_field Maintainer '^The ranksim developers$'
expect_field Description '^Deterministic simulation testing.*This package has'
expect_field Depends 'libstdc\+\+6 \(>= '
apt-get install --simulate --no-install-recommends -qq "$deb"

if dpkg-deb --contents "$deb" | grep -vE '^(-rw-r--r--|[-d]rwxr-xr-x) root/root .* \./usr/'; then
  fail "those files have a wrong owner, mode or place"
fi
dpkg-deb --extract "$deb" unpacked
check_prefix "$scratch/unpacked/usr"
[[ $(readelf --sections unpacked/usr/bin/ranksim) != *.symtab* ]] || fail "the command is not stripped"

# This machine has more than the package asks for. So ask who owns what find_package found.
configure "$here" trainer -DCMAKE_PREFIX_PATH="$scratch/unpacked/usr"
mapfile -t direct < <(dpkg-deb --field "$deb" Depends | tr , '\n' | awk '{ print $1 }')
brought=$(apt-cache depends --recurse --installed --important "${direct[@]}")
# Every package with a header owns /usr/include itself.
found=$(grep -oP '^(?!CMAKE_)[\w-]+_(DIR|LIBRARY\w*):(FILE)?PATH=\K(?!/usr/include$)/(usr|lib)/.*' \
  trainer/CMakeCache.txt)
for path in $found; do
  owner=$(dpkg-query --search "$(realpath "$(dirname "$path")")/${path##*/}" | cut -d: -f1)
  grep -qxF "$owner" <<<"$brought" || fail "Depends lacks $owner, which has $path"
done
