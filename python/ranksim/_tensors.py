"""Tensors in the hands of a call."""

import ctypes
import zlib
from typing import Any

import torch

from ranksim import _link, _scaling, _sites
from ranksim._rules import GLOO, Layout, Rules

_WRITABLE = 0x200
_view_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def view_memory(address: int, size: int) -> memoryview:
    return memoryview(_view_memory(address, size, _WRITABLE) if size else bytearray())


def _has_layout(tensor: torch.Tensor, layout: Layout) -> bool:
    if layout is Layout.ROW_MAJOR:
        return bool(tensor.is_contiguous())
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    if any(tensor.is_contiguous(memory_format=each) for each in formats):
        return True
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return layout is Layout.DENSE and bool(tensor.permute(by_stride).is_contiguous())


def _plain(tensor: torch.Tensor, call: str, rules: Rules) -> torch.Tensor:
    refuse = _link.current().refuse
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor = tensor.trigger_wait()
    if tensor.device.type not in ("cuda", "cpu", "meta"):
        refuse(f"{call}: the emulator takes CUDA, CPU and meta tensors, got one on {tensor.device}")
    if tensor.layout is not torch.strided:
        refuse(f"{call}: {rules.name} takes dense tensors, got one that is {tensor.layout}")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        refuse(f"{call}: expected a tensor with memory of its own, got a {type(tensor).__name__}")
    # An alias, which keeps its shape whatever becomes of the program's.
    return tensor.detach()


class Loan:
    def __init__(
        self, tensor: torch.Tensor, call: str, rules: Rules, layout: Layout, is_output: bool
    ) -> None:
        self.is_output = is_output
        self._call = call
        self._rules = rules
        self._original = self._tensor = _plain(tensor, call, rules)
        layout = rules.layouts.get(layout, layout)
        if layout is not Layout.ANY and not _has_layout(self._original, layout):
            _link.current().refuse(
                f"{call}: {rules.name} takes contiguous tensors, got one of shape "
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
        rules, name = self._rules, str(self._tensor.dtype).removeprefix("torch.")
        dtype = name.removesuffix("fn") if name in rules.dtypes else None
        is_opaque = name in rules.opaque or (rules is GLOO and self._call in ("send", "recv"))
        if dtype is None and (reduces or not is_opaque):
            verb = "reduce" if reduces else "carry"
            _link.current().refuse(f"{self._call}: {rules.name} cannot {verb} tensors of {name}")
        shape = list(self._tensor.shape) if keeps_rows else [self._tensor.numel()]
        return {
            "storage": self.storage_key,
            "storage_bytes": self._storage.nbytes(),
            "offset": self._begin,
            "shape": shape if dtype or keeps_rows else [self._size],
            "dtype": dtype or "uint8",
            "is_meta": self._tensor.is_meta,
            "is_output": self.is_output,
            # A pickle is padded with whatever is in memory, and often holds a path or a UUID.
            "may_vary": dtype == "uint8" and _sites.is_in_object_collective(),
            "may_overflow": _scaling.may_overflow(),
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

    def has_any_of(self, begin: int, end: int) -> bool:
        """For bytes of the same storage."""
        return bool(max(begin, self._begin) < min(end, self._begin + self._size))

    def size(self) -> int:
        return int(self._size)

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
