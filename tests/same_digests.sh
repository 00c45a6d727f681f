#!/usr/bin/env bash
# Checks that several builds give the same report, digest included, for every scenario file.
# Usage: same_digests.sh RANKSIM RANKSIM...
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
mapfile -t scenarios < <(find "$root/scenarios" -name '*.yaml' | sort)
seeds=(0 1 2 18446744073709551615)
first=${1:?expected two ranksim commands or more}
: "${2:?expected two ranksim commands or more}"
shift

for scenario in "${scenarios[@]}"; do
  for seed in "${seeds[@]}"; do
    expected=$("$first" run "$scenario" --seed "$seed" --json)
    for other in "$@"; do
      actual=$("$other" run "$scenario" --seed "$seed" --json)
      if [[ $actual != "$expected" ]]; then
        printf '%s differs on seed %s:\n%s: %.300s\n%s: %.300s\n' "$scenario" "$seed" \
          "$first" "$expected" "$other" "$actual" >&2
        exit 1
      fi
    done
  done
done
echo "$(($# + 1)) builds agree on ${#scenarios[@]} scenarios, with ${#seeds[@]} seeds each"
