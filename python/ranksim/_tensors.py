"""Tensors in the hands of a call, and ProcessGroupNCCL's rules for them."""

import ctypes
import enum
import zlib
from typing import Any

import torch

from ranksim import _link, _sites

_DTYPES = {
    torch.bool: "bool",
    torch.int8: "int8",
    torch.uint8: "uint8",
    torch.int32: "int32",
    torch.int64: "int64",
    torch.float8_e4m3fn: "float8_e4m3",
    torch.float8_e5m2: "float8_e5m2",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.float32: "float32",
    torch.float64: "float64",
}
# NCCL can move these, as bytes, but not reduce them.
_OPAQUE = {"float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"}

_WRITABLE = 0x200
_view_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def view_memory(address: int, size: int) -> memoryview:
    return memoryview(_view_memory(address, size, _WRITABLE) if size else bytearray())


class Layout(enum.Enum):
    """What a call asks of a tensor's strides."""

    # Channels last will do, and is sent as it lies in memory.
    CONTIGUOUS = enum.auto()
    # Likewise, but it pairs with a list, and so goes in the order of its indices.
    ORDERED = enum.auto()
    # Any order of dimensions, without gaps.
    DENSE = enum.auto()
    # It is copied if need be.
    ANY = enum.auto()


def _has_layout(tensor: torch.Tensor, layout: Layout) -> bool:
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    if any(tensor.is_contiguous(memory_format=each) for each in formats):
        return True
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return layout is Layout.DENSE and bool(tensor.permute(by_stride).is_contiguous())


def _plain(tensor: torch.Tensor, call: str) -> torch.Tensor:
    refuse = _link.current().refuse
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor = tensor.trigger_wait()
    if tensor.device.type not in ("cpu", "meta"):
        refuse(f"{call}: the emulator takes CPU and meta tensors, got one on {tensor.device}")
    if tensor.layout is not torch.strided:
        refuse(f"{call}: NCCL takes dense tensors, got one that is {tensor.layout}")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        refuse(f"{call}: expected a tensor with memory of its own, got a {type(tensor).__name__}")
    # An alias, which keeps its shape whatever becomes of the program's.
    return tensor.detach()


class Loan:
    def __init__(self, tensor: torch.Tensor, call: str, layout: Layout, is_output: bool) -> None:
        self.is_output = is_output
        self._call = call
        self._original = self._tensor = _plain(tensor, call)
        if layout is not Layout.ANY and not _has_layout(self._original, layout):
            _link.current().refuse(
                f"{call}: NCCL takes contiguous tensors, got one of shape "
                f"{list(tensor.shape)} with strides {list(tensor.stride())}"
            )
        if layout in (Layout.ORDERED, Layout.ANY):
            self._tensor = self._tensor.contiguous()
        self._tensor = self._tensor.resolve_conj().resolve_neg()
        self._is_copy = self._tensor is not self._original
        if self._tensor.is_complex():
            self._tensor = torch.view_as_real(self._tensor)
        self._storage = self._tensor.untyped_storage()
        self.storage_key: int = self._storage._cdata
        self._size = self._tensor.numel() * self._tensor.element_size()
        self._begin = (
            self._tensor.storage_offset() * self._tensor.element_size() if self._size else 0
        )
        self._checksum = 0
        self._has_been_written = False
        if not self._has_memory():
            _link.current().refuse(f"{call}: expected a tensor, but its storage has been freed")

    def describe(self, reduces: bool, keeps_rows: bool) -> dict[str, Any]:
        dtype = _DTYPES.get(self._tensor.dtype)
        name = str(self._tensor.dtype).removeprefix("torch.")
        if dtype is None and (reduces or name not in _OPAQUE):
            verb = "reduce" if reduces else "carry"
            _link.current().refuse(f"{self._call}: NCCL cannot {verb} tensors of {name}")
        return {
            "storage": self.storage_key,
            "storage_bytes": self._storage.nbytes(),
            "offset": self._begin,
            "shape": list(self._tensor.shape) if keeps_rows else [self._tensor.numel()],
            "dtype": dtype or "uint8",
            "is_meta": self._tensor.is_meta,
            "is_output": self.is_output,
            # A pickle is padded with whatever is in memory, and often holds a path or a UUID.
            "may_vary": dtype == "uint8" and _sites.is_in_object_collective(),
        }

    def _has_memory(self) -> bool:
        return bool(self._begin + self._size <= self._storage.nbytes())

    def memory(self) -> memoryview:
        """Valid until the program runs again, since it may resize the storage."""
        if self._tensor.is_meta or not self._has_memory():
            return memoryview(bytearray())
        return view_memory(self._storage.data_ptr() + self._begin, self._size)

    def overlaps(self, other: "Loan") -> bool:
        """For one of the same storage."""
        return bool(-self._size < self._begin - other._begin < other._size)

    def take_checksum(self) -> None:
        self._checksum = zlib.crc32(self.memory())

    def has_been_written(self) -> bool:
        """By the program, since the first checksum."""
        self._has_been_written |= zlib.crc32(self.memory()) != self._checksum
        return self._has_been_written

    def copy_back(self) -> None:
        if self._is_copy:
            is_complex = self._original.is_complex()
            self._original.copy_(
                torch.view_as_complex(self._tensor) if is_complex else self._tensor
            )
