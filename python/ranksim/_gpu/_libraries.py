"""What a program asks about CUDA's libraries: their versions, NVTX, and the profiler's tracing."""

import functools
import itertools
import zlib
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim import _hooks
from ranksim._gpu._bindings import bind, nothing

# Those of PyTorch 2.9's default build.
_CUDA_VERSION = "12.8"
_CUDNN_VERSION = 91002
_NCCL_VERSION = 2, 27, 5


class _Nvtx:
    def __init__(self) -> None:
        self._depth = 0
        self._ranges = itertools.count(1)

    def rangePushA(self, text: str) -> int:
        self._depth += 1
        return self._depth - 1

    def rangePop(self) -> int:
        self._depth = max(self._depth - 1, 0)
        return self._depth

    def rangeStartA(self, text: str) -> int:
        return next(self._ranges)

    markA = rangeEnd = nothing


class _NcclOptions:
    def __init__(self, is_high_priority_stream: bool = False) -> None:
        self.is_high_priority_stream = is_high_priority_stream
        self.config = SimpleNamespace()


class ProcessGroupNCCL:
    Options = _NcclOptions

    def __init__(self, *_: Any, **__: Any) -> None:
        raise NotImplementedError("ranksim makes groups only by init_process_group and new_group")


def _keep_setting(getter: str, setter: str, default: object) -> None:
    """One that changes nothing here."""
    kept = SimpleNamespace(value=default)
    bind("_cuda_", {getter: lambda: kept.value, setter: functools.partial(setattr, kept, "value")})


def _checksum(tensors: list[torch.Tensor]) -> int:
    return zlib.crc32(b"".join(bytes(each.cpu().untyped_storage()) for each in tensors))


def _announce_nccl() -> None:
    major, minor, patch = _NCCL_VERSION
    bind("_nccl_", {"version": lambda: major << 32 | minor << 16 | patch, "version_suffix": bytes})
    # c10d logs it under TORCH_DISTRIBUTED_DEBUG=DETAIL.
    torch._C._distributed_c10d._hash_tensors = _checksum
    # Its calls between the GPUs of one process, which DataParallel can do without.
    torch.cuda.nccl.is_available = lambda tensors: False
    if not c10d._NCCL_AVAILABLE:
        c10d._NCCL_AVAILABLE = True
        dist.ProcessGroupNCCL = c10d.ProcessGroupNCCL = ProcessGroupNCCL


def _profile_on_the_cpu(construct: Any, profile: Any, *arguments: Any, **named: Any) -> None:
    """A GPU's ops run on the CPU, so that is where their time shows."""
    if named.get("use_device") == "cuda":
        named["use_cpu"] = True
    construct(profile, *arguments, **named)
    if getattr(profile, "use_device", None) == "cuda":
        profile.kineto_activities.discard(torch.profiler.ProfilerActivity.CUDA)
        profile.profiler_kind = torch.autograd.ProfilerState.KINETO


def install() -> None:
    torch.version.cuda = torch.version.cuda or _CUDA_VERSION
    major, minor = map(int, torch.version.cuda.split(".")[:2])
    bind("_cuda_", {"getCompiledVersion": lambda: 1000 * major + 10 * minor})
    # Behind the module's object, which forbids setting what it does not know.
    cudnn = vars(torch.backends.cudnn.m)
    cudnn |= {"is_available": lambda: True, "version": lambda: _CUDNN_VERSION}
    cudnn["is_acceptable"] = lambda tensor: False
    _keep_setting("get_cudnn_benchmark_limit", "set_cudnn_benchmark_limit", 10)
    _keep_setting("getCublasWorkspaceSize", "setCublasWorkspaceSize", 32 << 20)
    _keep_setting("getCublasLtWorkspaceSize", "setCublasLtWorkspaceSize", 1 << 20)
    _keep_setting("cudaCachingAllocator_is_enabled", "cudaCachingAllocator_enable", True)
    torch.cuda.nvtx._nvtx = _Nvtx()
    _announce_nccl()
    _hooks.around(torch.autograd.profiler.profile, "__init__")(_profile_on_the_cpu)
    # It marks each op by NVTX.
    torch.autograd.profiler.emit_nvtx.__enter__ = lambda self: self
    torch.autograd.profiler.emit_nvtx.__exit__ = lambda self, *_: False
