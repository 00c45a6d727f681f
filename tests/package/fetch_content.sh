#!/usr/bin/env bash
# Builds an outside project that fetches this checkout's commit from a git URL. It is a Debug build
# by GCC without CUDA, and leaves the command at BUILD_DIR/_deps/ranksim-build/ranksim.
# Usage: fetch_content.sh BUILD_DIR
set -euo pipefail

build=$(realpath -m "${1:?expected a folder to build in}")
# shellcheck source=tests/package/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

commit=$(git -C "$root" rev-parse HEAD)
if [[ -n $(git -C "$root" status --porcelain) ]]; then
  echo "This tests the commit ${commit:0:12}, without the working tree's changes." >&2
fi

configure "$here" "$build" -DRANKSIM_URL="file://$root" -DRANKSIM_COMMIT="$commit" -DRANKSIM_CUDA=OFF \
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
if grep -q 'visibility=hidden.* -o ranksim/' planned; then fail "ranksim's symbols are hidden"; fi

check_trainer "$build"
tests=$(ctest --test-dir "$build" --show-only | awk '$1 == "Test" { print $3 }' | sort -f | xargs)
[[ $tests == "crash Gradients.AreAveraged" ]] || fail "the project's tests are: $tests"
"$build/_deps/ranksim-build/ranksim" run "$root/scenarios/all_reduce.yaml"
