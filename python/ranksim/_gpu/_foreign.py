"""Code that only a real GPU can run. What has an eager form takes it, and the rest is refused."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ranksim import _hooks
from ranksim._gpu import _native
from ranksim._gpu._bindings import distinct, nothing


def _refusal(what: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(f"virtual GPUs cannot {what}; {advice} under ranksim")

    return refuse


_ORDINARY = "use PyTorch's ordinary ops"
_refuse_cuda_kernel = _refusal("run a custom CUDA kernel", _ORDINARY)


def _refuse_triton(_: object) -> None:
    def run(kernel: Any, *_: Any, **__: Any) -> NoReturn:
        while hasattr(kernel, "fn"):
            kernel = kernel.fn
        advice = f"set TRITON_INTERPRET=1, or {_ORDINARY}"
        _refusal(f"run the Triton kernel {kernel.__name__}", advice)()

    sys.modules["triton.runtime.jit"].JITFunction.run = run
    sys.modules["triton.runtime.autotuner"].Autotuner._bench = lambda *_, **__: [0.0, 0.0, 0.0]


def _refuse_to_compile_cuda(extension: Any) -> None:
    @_hooks.around(extension, "_jit_compile")
    def build_without_cuda(
        build: Any, name: str, sources: list[str], *rest: Any, **named: Any
    ) -> Any:
        if any(map(extension._is_cuda_file, sources)):
            _refuse_cuda_kernel()
        return build(name, sources, *rest, **named)


def _load_and_take_over(load: Any, ops: Any, path: str) -> None:
    """A library of ops, such as torchvision's, may bring CUDA kernels beside those for the CPU."""
    load(ops, path)
    _native.library().ranksim_install_kernels()


def _compile_or_not(compile_graph: Any, wrapper: Any, graph: Any, inputs: Any, **named: Any) -> Any:
    """Inductor writes Triton for GPUs. Other backends stay as they are."""
    if torch.cuda.is_initialized():
        return graph.forward
    return compile_graph(wrapper, graph, inputs, **named)


def install() -> None:
    _hooks.after_import("triton", _refuse_triton)
    _hooks.after_import("torch.utils.cpp_extension", _refuse_to_compile_cuda)
    torch.cuda._compile_kernel = _refuse_cuda_kernel
    torch._C._cuda_jiterator_compile_and_launch_kernel = _refusal(
        "run jiterator's kernels", _ORDINARY
    )
    torch.cuda.CUDAGraph.__new__ = _refusal("capture a CUDA graph", "turn graphs off")
    torch.cuda.graphs._graph_pool_handle = torch.cuda.CUDAGraph.__new__
    torch.compiler.cudagraph_mark_step_begin = distinct(nothing)
    torch.cuda.MemPool.__new__ = _refusal("have pools of memory", "use the default one")
    # TorchScript would fuse ops into CUDA kernels.
    torch._C._jit_override_can_fuse_on_gpu(False)
    torch.UntypedStorage._share_cuda_ = _refusal(
        "share a tensor with another process", "pass it on the CPU"
    )
    _hooks.around(type(torch.ops), "load_library")(_load_and_take_over)
    _hooks.around(torch._TorchCompileInductorWrapper, "__call__")(_compile_or_not)
