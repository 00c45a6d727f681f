"""Stand-ins for the kernels that CUDA has and the CPU lacks, made of other ops."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from ranksim._gpu._attention import DroppedAttention

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# `op_rules.hpp` names this key. Its kernels get the CPU twins of an op's tensors.
_ON_TWINS = ("PrivateUse3",)
# Autograd follows the ops that these are made of, so they need no kernel for backward.
_ABOVE_AUTOGRAD = ("AutogradCUDA", "CUDA")

_kernels: list[tuple[str, tuple[str, ...], Callable[..., Any]]] = []
_library = torch.library.Library("aten", "IMPL")


def _kernel(name: str = "", keys: tuple[str, ...] = _ON_TWINS) -> Callable[[Kernel], Kernel]:
    def note(function: Kernel) -> Kernel:
        _kernels.append((name or function.__name__, keys, function))
        return function

    return note


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


# SyncBatchNorm.


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _by_channel(x: Tensor, values: Tensor | None, absent: float = 1.0) -> Any:
    return absent if values is None else values.view(-1, *[1] * (x.dim() - 2))


@_kernel()
def batch_norm_stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_widened(x), _all_but_channels(x), correction=0)
    return mean, (variance + eps).rsqrt()


@_kernel()
def batch_norm_gather_stats_with_counts(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    counts = counts.to(means.dtype)
    total = counts.sum()
    shares = (counts / total)[:, None]
    mean = (means * shares).sum(0)
    variance = (((invstds**-2 - eps).clamp(min=0) + (means - mean) ** 2) * shares).sum(0)
    for running, fresh in ((running_mean, mean), (running_var, variance * total / (total - 1))):
        if running is not None:
            running.copy_((1 - momentum) * _widened(running) + momentum * fresh)
    return mean, (variance + eps).rsqrt()


@_kernel()
def batch_norm_elemt(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float
) -> Tensor:
    normal = (x - _by_channel(x, mean)) * _by_channel(x, invstd)
    return (normal * _by_channel(x, weight) + _by_channel(x, bias, 0.0)).to(x.dtype)


@_kernel()
def batch_norm_backward_reduce(
    dy: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *_: bool
) -> tuple[Tensor, ...]:
    sum_dy = dy.sum(_all_but_channels(x), dtype=mean.dtype)
    sum_dy_xmu = (dy * (x - _by_channel(x, mean))).sum(_all_but_channels(x))
    dtype = mean.dtype if weight is None else weight.dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


@_kernel()
def batch_norm_backward_elemt(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    slope = (x - _by_channel(x, mean)) * _by_channel(x, invstd**2 * sum_dy_xmu / counts.sum())
    centred = dy - _by_channel(x, sum_dy / counts.sum()) - slope
    return (centred * _by_channel(x, invstd) * _by_channel(x, weight)).to(x.dtype)


# Attention. The CPU's fused kernel stands in for CUDA's, but has no dropout.


@_kernel()
def _scaled_dot_product_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    needs_sums: bool,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    seed = query.new_zeros((), dtype=torch.int64)
    if dropout and not query.is_meta:
        dropped = DroppedAttention(
            query, key, value, mask, seed.random_(), dropout, is_causal, scale
        )
        return dropped.forward().to(query.dtype), dropped.sums, seed, torch.zeros_like(seed)
    output, sums = torch._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, 0.0, is_causal, attn_mask=mask, scale=scale
    )
    return output, sums, seed, torch.zeros_like(seed)


@_kernel()
def _scaled_dot_product_efficient_attention_backward(
    gradient: Tensor | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    output: Tensor,
    sums: Tensor,
    seed: Tensor,
    offset: Tensor,
    dropout: float,
    wanted: list[bool],
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Tensor | None, ...]:
    if gradient is None:
        return None, None, None, None
    if dropout and not query.is_meta:
        dropped = DroppedAttention(query, key, value, mask, seed, dropout, is_causal, scale)
        return *(each.to(query.dtype) for each in dropped.backward(_widened(gradient))), None
    gradients = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(
        gradient, query, key, value, output, sums, 0.0, is_causal, attn_mask=mask, scale=scale
    )
    return *gradients, None


@_kernel()
def _nested_tensor_from_mask_left_aligned(values: Tensor, mask: Tensor) -> bool:
    """Keeps TransformerEncoder from nested tensors."""
    return False


@_kernel("_use_miopen_ctc_loss", _ABOVE_AUTOGRAD)
@_kernel("_use_miopen_ctc_loss.Tensor", _ABOVE_AUTOGRAD)
@_kernel("_use_cudnn_ctc_loss.Tensor", _ABOVE_AUTOGRAD)
@_kernel(keys=_ABOVE_AUTOGRAD)
def _use_cudnn_ctc_loss(*_: Any) -> bool:
    return False


# Results that are wider than their inputs.


@_kernel("softmax.int", _ABOVE_AUTOGRAD)
def _softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return torch._softmax(x.to(dtype), dim, False)


@_kernel("log_softmax.int", _ABOVE_AUTOGRAD)
def _log_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    return torch._log_softmax(x.to(dtype), dim, False)


@_kernel("mm.dtype")
@_kernel("bmm.dtype")
def _product(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    return (_widened(left) @ _widened(right)).to(dtype)


@_kernel("addmm.dtype")
@_kernel("baddbmm.dtype")
def _added_product(
    base: Tensor, left: Tensor, right: Tensor, dtype: torch.dtype, *, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    add = torch.addmm if left.dim() == 2 else torch.baddbmm
    return add(*map(_widened, (base, left, right)), beta=beta, alpha=alpha).to(dtype)


@_kernel("mm.dtype_out")
@_kernel("bmm.dtype_out")
def _product_into(left: Tensor, right: Tensor, dtype: torch.dtype, *, out: Tensor) -> Tensor:
    result = _product(left, right, dtype)
    return out.resize_(result.shape).copy_(result)


@_kernel("addmm.dtype_out")
@_kernel("baddbmm.dtype_out")
def _added_product_into(*arguments: Any, out: Tensor, **factors: Any) -> Tensor:
    result = _added_product(*arguments, **factors)
    return out.resize_(result.shape).copy_(result)


@_kernel()
def histc(x: Tensor, *bins_and_range: Any) -> Tensor:
    """Mixtures of experts count their tokens with it, and the CPU takes no integers."""
    return torch.histc(x if x.is_floating_point() else x.double(), *bins_and_range).to(x.dtype)


# Fused layers.


@_kernel(keys=_ABOVE_AUTOGRAD)
def _fused_rms_norm(*arguments: Any) -> Any:
    return torch.ops.aten._fused_rms_norm.default.decompose(*arguments)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@_kernel(keys=_ABOVE_AUTOGRAD)
def _thnn_fused_lstm_cell(
    from_input: Tensor,
    from_hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    gates = _biased(from_hidden, hidden_bias) + _biased(from_input, input_bias)
    enter, forget, new, leave = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
    return leave.sigmoid() * cell.tanh(), cell, gates


@_kernel(keys=_ABOVE_AUTOGRAD)
def _thnn_fused_gru_cell(
    from_input: Tensor,
    from_hidden: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    inputs = _biased(from_input, input_bias).chunk(3, 1)
    states = _biased(from_hidden, hidden_bias).chunk(3, 1)
    reset, keep = (states[0] + inputs[0]).sigmoid(), (states[1] + inputs[1]).sigmoid()
    new = (inputs[2] + states[2] * reset).tanh()
    return (hidden - new) * keep + new, new


def _register(wanted: tuple[str, ...]) -> None:
    # Of the kernels that these replace.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, keys, function in _kernels:
            for key in keys if keys is wanted else ():
                _library.impl(name, function, key)


def install_on_twins() -> None:
    """Before the C++ half's kernels, which look for these."""
    _register(_ON_TWINS)


def install() -> None:
    """After those, since the last kernel to be registered wins."""
    _register(_ABOVE_AUTOGRAD)
