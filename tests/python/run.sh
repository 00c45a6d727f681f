#!/usr/bin/env bash
# Runs one file of these tests under pytest. Exits with 77, to be skipped, if PyTorch or pytest is
# not installed, unless RANKSIM_SKIP_NOTHING is set.
# Usage: run.sh RANKSIM FILE [PYTEST FLAGS]
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
RANKSIM_COMMAND=$(realpath "${1:?expected the path of ranksim}")
if ! python=$("$here/find_python.sh"); then
  [[ -n ${RANKSIM_SKIP_NOTHING:-} ]] || exit 77
  exit 1
fi
export RANKSIM_COMMAND PYTHONPATH=$here/../../python PATH=${python%/*}:$PATH
exec "$python" -m pytest -q -p no:cacheprovider "$here/${2:?expected a file of tests}" "${@:3}"
