#!/usr/bin/env bash
# Prints the path of a Python with PyTorch and pytest, or says that there is none and fails.
set -euo pipefail

PATH=${RANKSIM_TORCH:+$RANKSIM_TORCH/bin:}$PATH
has_both='import importlib.util as it; assert it.find_spec("torch") and it.find_spec("pytest")'
if ! python3 -c "$has_both" 2>/dev/null; then
  echo "there is no python3 with PyTorch and pytest on the PATH, or in RANKSIM_TORCH's bin" >&2
  exit 1
fi
command -v python3
