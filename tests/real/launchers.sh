#!/usr/bin/env bash
# Runs ranksim under a real launcher, or against PyTorch's store. Exits with 77, to be skipped, if
# that is not installed, unless RANKSIM_SKIP_NOTHING is set.
# Usage: launchers.sh mpirun|torchrun|restart|torch_store BUILD_DIR
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=${2:?expected a build folder}
scenarios=("$here"/../../scenarios/{ddp,sharded_came,pipeline,moe}.yaml)
PATH=${RANKSIM_TORCH:+$RANKSIM_TORCH/bin:}$PATH

need() {
  if command -v "$1" >/dev/null; then return; fi
  echo "there is no $1 on the PATH, or in RANKSIM_TORCH's bin"
  [[ -n ${RANKSIM_SKIP_NOTHING:-} ]] || exit 77
  exit 1
}

# Its arguments launch 8 processes. Tests of more ranks are skipped.
run_everything() {
  "$@" "$build/tests/conformance_tests" --backend tcp --gtest_brief=1 --gtest_filter="-${left_out:-}"
  "$@" "$build/ranksim" run "${scenarios[@]}" --backend tcp
}

torch_run() { torchrun --standalone --local-addr 127.0.0.1 --no-python "$@"; }

case $1 in
  mpirun)
    need mpirun
    run_everything mpirun --allow-run-as-root --oversubscribe --bind-to none \
      --mca oob_tcp_if_include lo -n 8
    ;;
  torchrun)
    need torchrun
    # The store of PyTorch 2.9 cannot list its keys.
    left_out='JobStore.PrefixesKeepKeysApart/external:JobStore.RanksimsOwnKeys*/external'
    run_everything torch_run --nproc-per-node 8
    ;;
  restart)
    need torchrun
    output=$(torch_run --nproc-per-node 2 --max-restarts 1 "$build/tests/real_subjects" \
      --backend tcp --gtest_filter=Subject.DiesInItsFirstAttempt 2>&1) || true
    echo "$output"
    [[ $output == *'error[rank_lost]: the process of rank 1 exited'* ]]
    [[ $(grep -c 'finished in attempt 1' <<<"$output") == 2 && $output == *'[  PASSED  ] 1 test'* ]]
    ;;
  torch_store)
    need torchrun
    python "$here/torch_store.py" "$build/ranksim"
    ;;
  *)
    echo "expected mpirun, torchrun, restart or torch_store, got '$1'" >&2
    exit 2
    ;;
esac
