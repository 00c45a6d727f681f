#!/usr/bin/env bash
# Checks that several builds give the same report, digest included, for every scenario file but
# the large ones.
# Usage: same_digests.sh RANKSIM RANKSIM...
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
mapfile -t scenarios < <(find "$root/scenarios" -name '*.yaml' -not -path '*/large/*' | sort)
seeds=(0 1 2 18446744073709551615)
first=${1:?expected two ranksim commands or more}
: "${2:?expected two ranksim commands or more}"
shift

# Status 1 is a report too: a race does not meet its expectation on every seed.
report_of() { "$1" run "$scenario" --seed "$seed" --json || (($? == 1)); }

for scenario in "${scenarios[@]}"; do
  for seed in "${seeds[@]}"; do
    expected=$(report_of "$first")
    for other in "$@"; do
      actual=$(report_of "$other")
      if [[ $actual != "$expected" ]]; then
        printf '%s differs on seed %s:\n%s: %.300s\n%s: %.300s\n' "$scenario" "$seed" \
          "$first" "$expected" "$other" "$actual" >&2
        exit 1
      fi
    done
  done
done
echo "$(($# + 1)) builds agree on ${#scenarios[@]} scenarios, with ${#seeds[@]} seeds each"
