"""The events that PyTorch's profiler has of a process group's calls."""

import threading

import torch

from ranksim._backends import GLOO

# For each call: c10d's op, and what NCCL's and Gloo's work is called.
_TITLES = {
    "all_reduce": ("allreduce_", "all_reduce", "all_reduce"),
    "reduce": ("reduce_", "reduce", "reduce"),
    "broadcast": ("broadcast_", "broadcast", "broadcast"),
    "all_gather": ("allgather_", "all_gather", "all_gather"),
    "all_gather_single": ("_allgather_base_", "_all_gather_base", "all_gather"),
    "reduce_scatter": ("reduce_scatter_", "reduce_scatter", "all_reduce"),
    "reduce_scatter_single": ("_reduce_scatter_base_", "_reduce_scatter_base", "all_reduce"),
    "gather": ("gather_", "gather", "gather"),
    "gather_single": ("gather_", "gather", "gather"),
    "scatter": ("scatter_", "scatter", "scatter"),
    "all_to_all": ("alltoall_", "all_to_all", "all_to_all"),
    "all_to_all_single": ("alltoall_base_", "all_to_all", "all_to_all"),
    "barrier": ("barrier", "all_reduce_barrier", "barrier"),
    "send": ("send", "send", "send"),
    "recv": ("recv_", "recv", "recv"),
    "recv_any_source": ("recv_any_source_", "recv", "recvAnySource"),
}


def record(call: str, library: str, tensors: list[torch.Tensor]) -> None:
    if not torch.autograd._profiler_enabled():
        return
    op, of_nccl, of_gloo = _TITLES[call]
    title = f"gloo:{of_gloo}" if library == GLOO else f"nccl:{of_nccl}"
    with torch.autograd.profiler.record_function(f"c10d::{op}"), torch._C.DisableTorchFunction():
        event = torch.autograd._record_function_with_args_enter(title, *tensors)
        end = torch.futures.Future()
        torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(event, end)
    # The profiler takes an event for asynchronous if another thread ends it.
    ender = threading.Thread(target=end.set_result, args=(None,))
    ender.start()
    ender.join()
