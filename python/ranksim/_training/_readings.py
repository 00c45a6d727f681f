"""Checksums and norms of tensors, taken from their memory as soon as the values are there."""

import collections
import math
import zlib
from typing import Any

import torch
from torch import Tensor

from ranksim import _gpu, _link
from ranksim._gpu import _native, _work_log
from ranksim._tensors import is_dense, view_memory
from ranksim._training import _origins
from ranksim._training._watching import unseen

#: A checksum, a norm, whether the elements vary, the first element, and for values that are not
#: finite their origin if it is known. It is empty for a tensor that cannot be read, and until a
#: stream has filled one.
Reading = list[Any]

_VARIETY_BYTES = 4096
# A prime, so that a tensor's own rows do not line up with these.
_COLUMNS = 1021
# For more, PyTorch would wake its threads, which then spin while other ranks need the cores.
_BLOCK_ELEMENTS = 1 << 15

# The numbers of the readings that wait for a stream, ascending. Each fact waits in turn for those
# up to the number that it has.
_held: collections.deque[tuple[str, dict[str, Any], int]] = collections.deque()
_awaited: list[int] = []


def local_part(tensor: Tensor) -> Tensor:
    return getattr(tensor, "_local_tensor", tensor)


def has_memory(tensor: Tensor) -> bool:
    return (
        type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        and tensor.layout is torch.strided
        and (tensor.is_cuda or tensor.is_cpu)
        and not tensor.is_nested
        and torch._C._has_storage(tensor)
        and 0 < tensor.nbytes <= tensor.untyped_storage().nbytes()
    )


def _norm(values: Tensor) -> float | str:
    blocks = (it.float() if it.itemsize < 4 else it for it in values.split(_BLOCK_ELEMENTS))
    if math.isfinite(squares := sum(float(each.dot(each)) for each in blocks)):
        return math.sqrt(squares)
    values = values.double()
    if values.isfinite().all():
        return float(values.abs().max())
    return "nan" if values.isnan().any() else "inf"


def _checksum(memory: memoryview) -> int:
    """A CRC is slow, so most of a large tensor is first summed to a few rows of integers."""
    rows = len(memory) // (8 * _COLUMNS)
    if rows < 4:
        return zlib.crc32(memory)
    words = torch.frombuffer(memory, dtype=torch.int64, count=rows * _COLUMNS)
    checksum = zlib.crc32(memory[words.nbytes :])
    for block in words.view(rows, _COLUMNS).split(_BLOCK_ELEMENTS // _COLUMNS):
        sums = block.sum(0)
        checksum = zlib.crc32(view_memory(sums.data_ptr(), sums.nbytes), checksum)
    return checksum


def _take(address: int, size: int, dtype: torch.dtype, has_norm: bool) -> Reading:
    memory = view_memory(address, size)
    checksum = _checksum(memory)
    if not has_norm or not (dtype.is_floating_point or dtype.is_complex):
        return [checksum, 0, True, 0]
    start = bytes(memory[:_VARIETY_BYTES])
    is_varied = start[dtype.itemsize :] != start[: -dtype.itemsize]
    values = torch.frombuffer(memory, dtype=dtype.to_real())
    norm = _norm(values)
    if isinstance(norm, float):
        return [checksum, norm, is_varied, float(values[0])]
    origin = _origins.origin_at(address)
    return [checksum, norm, is_varied, 0, *([origin] if origin else [])]


def read(tensor: Any, has_norm: bool = True) -> Reading:
    """Of this rank's part, as it is once all work that has been issued on it is over."""
    if not isinstance(tensor, Tensor) or _gpu.is_shapes_only():
        return []
    tensor = local_part(tensor)
    if not has_memory(tensor) or not is_dense(tensor):
        return []
    address, size, dtype = tensor.data_ptr(), tensor.nbytes, tensor.dtype
    writer = _native.library().ranksim_last_writer(address, size) if tensor.is_cuda else 0
    if not writer:
        return _take(address, size, dtype, has_norm)

    # The program may free the tensor meanwhile, and a claim keeps its bytes.
    hold = _native.library().ranksim_add_action()
    _native.library().ranksim_claim(hold, address, size, False)
    reading: Reading = []

    def take_late() -> None:
        reading.extend(_take(address, size, dtype, has_norm))
        _native.library().ranksim_finish_action(hold)
        _awaited.remove(hold)
        _release()

    _awaited.append(hold)
    _work_log.sequels.setdefault(writer, []).append(unseen(take_late))
    return reading


def _release() -> None:
    while _held and not (_awaited and _awaited[0] <= _held[0][2]):
        fact, fields, _ = _held.popleft()
        _link.current().note(fact, **fields)


def note_when_read(fact: str, **fields: Any) -> None:
    """For a fact that has readings among its fields."""
    _held.append((fact, fields, _awaited[-1] if _awaited else 0))
    _release()
