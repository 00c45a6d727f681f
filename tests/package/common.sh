# shellcheck shell=bash
# What the scripts of this folder share. They work in a scratch folder, outside the checkout.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}
unset CMAKE_BUILD_TYPE

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# Usage: configure SOURCE BUILD [FLAG...]
configure() { cmake -S "$1" -B "$2" --log-level=WARNING "${@:3}" >/dev/null; }

build_and_test() {
  cmake --build "$1"
  ctest --test-dir "$1" --output-on-failure --no-tests=error
}

# The outside project's tests, and its command with a workload of its own.
check_trainer() {
  build_and_test "$1"
  local report
  echo '{ranks: 3, workload: {name: count, width: 2}}' >count.yaml
  report=$("$1/trainer" run count.yaml --json)
  [[ $report == '{"passed":true,'*'"values":[3.0,3.0]}]}' ]] ||
    fail "the workload's report is not the expected JSON: $report"
}

# What any install has, wherever it was made for.
check_prefix() {
  local prefix=$1 file
  "$prefix/bin/ranksim" run "$prefix/share/ranksim/scenarios/all_reduce.yaml"
  for file in ranksim/{scenario.schema.json,scenarios/field_cases/peer_killed.yaml} \
    doc/ranksim/{copyright,README.md,docs/scenarios.md}; do
    [[ -s $prefix/share/$file ]] || fail "the install lacks share/$file"
  done
  [[ -z $(find "$prefix" -type d -empty) ]] || fail "the install has an empty folder"
  if grep -rE --include='*.cmake' -e '[ ";(:]/[a-z]+/' "$prefix"; then
    fail "the CMake files name a path of this machine"
  fi
  if grep -rF --include='*.cmake' "$root/" "$prefix"; then
    fail "the CMake files name the checkout"
  fi
}
