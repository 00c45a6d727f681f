#!/usr/bin/env bash
# Runs one file of these tests under pytest.
# Usage: run.sh RANKSIM FILE [PYTEST FLAGS]
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
RANKSIM_COMMAND=$(realpath "${1:?expected the path of ranksim}")
python=$("$here/find_python.sh")
export RANKSIM_CACHE=${RANKSIM_CACHE:-${RANKSIM_COMMAND%/*}/cache}
export RANKSIM_COMMAND PYTHONPATH=$here/../../python PATH=${python%/*}:$PATH
exec "$python" -m pytest -q -p no:cacheprovider "$here/${2:?expected a file of tests}" "${@:3}"
