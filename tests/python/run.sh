#!/usr/bin/env bash
# Runs one file of these tests under pytest. Exits with 77, to be skipped, if PyTorch or pytest is
# not installed, unless RANKSIM_SKIP_NOTHING is set.
# Usage: run.sh RANKSIM FILE [PYTEST FLAGS]
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
RANKSIM_COMMAND=$(realpath "${1:?expected the path of ranksim}")
PATH=${RANKSIM_TORCH:+$RANKSIM_TORCH/bin:}$PATH
export RANKSIM_COMMAND PATH PYTHONPATH=$here/../../python

has_both='import importlib.util as it; assert it.find_spec("torch") and it.find_spec("pytest")'
if ! python3 -c "$has_both" 2>/dev/null; then
  echo "there is no python3 with PyTorch and pytest on the PATH, or in RANKSIM_TORCH's bin"
  [[ -n ${RANKSIM_SKIP_NOTHING:-} ]] || exit 77
  exit 1
fi
exec python3 -m pytest -q -p no:cacheprovider "$here/${2:?expected a file of tests}" "${@:3}"
