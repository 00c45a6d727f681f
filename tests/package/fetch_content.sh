#!/usr/bin/env bash
# Builds an outside project that fetches this working tree from a git URL. It is a Debug build
# by GCC without CUDA, and leaves the command at BUILD_DIR/_deps/ranksim-build/ranksim.
# Usage: fetch_content.sh BUILD_DIR
set -euo pipefail

build=$(realpath -m "${1:?expected a folder to build in}")
# shellcheck source=tests/package/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# The working tree goes into a repository of its own, so that changes are tested before they are
# committed, and a second run compiles only those.
origin=$build/origin.git
[[ -d $origin ]] || git init --quiet --bare --initial-branch=main "$origin"
snapshot() {
  git -C "$root" --git-dir="$origin" --work-tree=. -c user.name=test -c user.email=test@localhost "$@"
}
snapshot read-tree --empty
git -C "$root" ls-files -z --cached --others --exclude-standard |
  snapshot update-index --add --remove -z --stdin
commit=$(snapshot commit-tree --no-gpg-sign -m snapshot "$(snapshot write-tree)")
snapshot update-ref refs/heads/main "$commit"

configure "$here" "$build" -DRANKSIM_URL="file://$origin" -DRANKSIM_COMMIT="$commit" -DRANKSIM_CUDA=OFF \
  -DCMAKE_CXX_COMPILER=g++ -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g0
for folder in tests bench; do
  [[ ! -e $build/_deps/ranksim-build/$folder ]] || fail "ranksim's $folder/ was configured"
done

# What ranksim leaves alone in a project that is only configured, to spare a second build.
configure "$here/crowded" crowded -DRANKSIM_SOURCE="$build/_deps/ranksim-src" -DRANKSIM_CUDA=OFF
grep -qx CMAKE_BUILD_TYPE:STRING= crowded/CMakeCache.txt || fail "ranksim set the project's build type"
[[ ! -e crowded/CPackConfig.cmake ]] || fail "ranksim set up the project's CPack"
cmake --install crowded --prefix "$scratch/prefix" >/dev/null
[[ ! -e prefix ]] || fail "the project installs ranksim's files"
ninja -C crowded -t commands >planned
grep -q libranksim_core planned || fail "the project does not build ranksim"
if grep -q libranksim_cli planned; then fail "the project builds the command, which it does not use"; fi
grep -q ' -o ranksim/.* -c ' planned || fail "the plan has no command that compiles ranksim"
if grep -q 'visibility=hidden.* -o ranksim/' planned; then fail "ranksim's symbols are hidden"; fi
if grep -e ' -o ranksim/.* -c ' planned | grep -v -e '-ffast-math.*-fno-fast-math'; then
  fail "those are compiled with the project's -ffast-math"
fi

check_trainer "$build"
tests=$(ctest --test-dir "$build" --show-only | awk '$2 ~ /^#/ { print $3 }' | sort -f | xargs)
[[ $tests == "crash Gradients.AreAveraged" ]] || fail "the project's tests are: $tests"
"$build/_deps/ranksim-build/ranksim" run "$root/scenarios/all_reduce.yaml"
