#!/usr/bin/env bash
# Prints the path of a Python with PyTorch and pytest. If there is none it says so, and exits with
# 77, for a test to be skipped, unless RANKSIM_SKIP_NOTHING is set.
set -euo pipefail

PATH=${RANKSIM_TORCH:+$RANKSIM_TORCH/bin:}$PATH
has_both='import importlib.util as it; assert it.find_spec("torch") and it.find_spec("pytest")'
if ! python3 -c "$has_both" 2>/dev/null; then
  echo "there is no python3 with PyTorch and pytest on the PATH, or in RANKSIM_TORCH's bin" >&2
  [[ -n ${RANKSIM_SKIP_NOTHING:-} ]] || exit 77
  exit 1
fi
command -v python3
