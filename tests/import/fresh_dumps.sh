#!/usr/bin/env bash
# Hangs real Gloo jobs, and runs the tests of the saved dumps on theirs. Exits with 77, to be
# skipped, without PyTorch, unless RANKSIM_SKIP_NOTHING is set.
# Usage: fresh_dumps.sh IMPORT_TESTS
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tests=${1:?expected the program import_tests}
python=${RANKSIM_TORCH:+$RANKSIM_TORCH/bin/}python

if ! "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' \
  2>/dev/null; then
  echo "there is no Python with PyTorch in RANKSIM_TORCH's bin, or without that on the PATH"
  [[ -n ${RANKSIM_SKIP_NOTHING:-} ]] || exit 77
  exit 1
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$python" "$here/hang_gloo_jobs.py" "$scratch"
GLOO_DUMPS=$scratch "$tests" --gtest_filter='GlooDumps.*'
