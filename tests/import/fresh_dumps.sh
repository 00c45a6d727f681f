#!/usr/bin/env bash
# Hangs real Gloo jobs, and runs the tests of the saved dumps on theirs.
# Usage: fresh_dumps.sh IMPORT_TESTS
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tests=${1:?expected the program import_tests}
python=$("$here/../python/find_python.sh")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$python" "$here/hang_gloo_jobs.py" "$scratch"
GLOO_DUMPS=$scratch "$tests" --gtest_filter='GlooDumps.*'
