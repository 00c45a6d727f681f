#!/usr/bin/env bash
# Checks that each `$ ranksim ...` in the README and docs/ is followed by what it prints now.
# Usage: transcripts.sh RANKSIM [--update]
set -euo pipefail

ranksim=$(realpath "${1:?expected the ranksim command that docs/examples builds}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The commands write their files here.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ln -s "$PWD/docs" "$PWD/scenarios" "$scratch"

# Prints a page with fresh output under each command. Summaries change with every change to the
# engine, so only the README keeps them.
refreshed() {
  local line words is_output=false left_out='^(passed|FAILED|replay)[:,]|^(scenarios|docs)/'
  [[ $1 != README.md ]] || left_out='^$'
  while IFS= read -r line; do
    if [[ $line == '```' ]]; then is_output=false; fi
    if [[ $line == '$ ranksim '* ]]; then
      printf '%s\n' "$line"
      read -ra words <<<"${line#'$ ranksim '}"
      { (cd "$scratch" && exec -a ranksim "$ranksim" "${words[@]}") 2>&1 || true; } |
        grep -Ev "$left_out"
      is_output=true
    elif [[ $line == '$ cat '* ]]; then
      printf '%s\n' "$line"
      cat "$scratch/${line#'$ cat '}"
      is_output=true
    elif ! $is_output; then
      printf '%s\n' "$line"
    fi
  done <"$1"
}

status=0
for page in README.md docs/*.md; do
  text=$(refreshed "$page")
  if [[ ${2:-} == --update ]]; then
    printf '%s\n' "$text" >"$page"
  elif ! diff -u "$page" - <<<"$text"; then
    echo "$page is out of date; run: tests/transcripts.sh $1 --update" >&2
    status=1
  fi
done
exit "$status"
