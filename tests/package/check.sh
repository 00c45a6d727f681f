#!/usr/bin/env bash
# Installs a build into a scratch folder, and uses it as an outside project would.
# Usage: check.sh BUILD_DIR
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/prefix" >/dev/null
cd "$scratch"
prefix/bin/ranksim run prefix/share/ranksim/scenarios/all_reduce.yaml

cmake -S "$here" -B build -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" --log-level=WARNING
cmake --build build
ctest --test-dir build --output-on-failure --no-tests=error

echo '{ranks: 3, workload: {name: count, width: 2}}' >count.yaml
report=$(build/trainer run count.yaml --json)
if [[ $report != '{"passed":true,'*'"values":[3.0,3.0]}]}' ]]; then
  echo "the workload's report is not the expected JSON: $report" >&2
  exit 1
fi
