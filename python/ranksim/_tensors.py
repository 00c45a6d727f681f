"""Tensors in the hands of a call."""

import bisect
import ctypes
import enum
import zlib
from typing import Any

import torch

from ranksim import _link, _scaling, _sites
from ranksim._gpu import _native
from ranksim._memory import Block

_WRITABLE = 0x200
_view_memory = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def view_memory(address: int, size: int) -> memoryview:
    return memoryview(_view_memory(address, size, _WRITABLE) if size else bytearray())


def dtype_name(tensor: torch.Tensor) -> str:
    """That of its parts, for a complex tensor."""
    return str(tensor.dtype.to_real()).removeprefix("torch.")


class _Layout(enum.IntEnum):
    """The bridge's numbers for how a tensor lies in memory."""

    ROW_MAJOR = 0
    CHANNELS_LAST = 1
    DENSE = 2
    GAPPED = 3


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill a stretch of memory, in any order."""
    if tensor.is_contiguous():
        return True
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return bool(tensor.detach().permute(by_stride).is_contiguous())


def _layout_of(tensor: torch.Tensor) -> _Layout:
    if tensor.is_contiguous():
        return _Layout.ROW_MAJOR
    formats = (torch.channels_last, torch.channels_last_3d)
    if any(tensor.is_contiguous(memory_format=each) for each in formats):
        return _Layout.CHANNELS_LAST
    return _Layout.DENSE if is_dense(tensor) else _Layout.GAPPED


def _plain(tensor: torch.Tensor, call: str, library: str) -> torch.Tensor:
    refuse = _link.current().refuse
    if type(tensor).__name__ == "AsyncCollectiveTensor":
        tensor = tensor.trigger_wait()
    if tensor.device.type not in ("cuda", "cpu", "meta"):
        refuse(f"{call}: the emulator takes CUDA, CPU and meta tensors, got one on {tensor.device}")
    if tensor.layout is not torch.strided:
        refuse(f"{call}: {library} takes dense tensors, got one that is {tensor.layout}")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        refuse(f"{call}: expected a tensor with memory of its own, got a {type(tensor).__name__}")
    # An alias, which keeps its shape whatever becomes of the program's.
    return tensor.detach()


class _Shadow:
    """A block of shared memory that stands for a storage, and the loans that are in it."""

    def __init__(self, size: int) -> None:
        self.block = _link.current().memory.allocate(size)
        self._loans: list[tuple[int, int, Loan]] = []
        self._longest = 0

    def add(self, loan: "Loan") -> None:
        bisect.insort(self._loans, (loan.begin, id(loan), loan))
        self._longest = max(self._longest, loan.size)

    def remove(self, loan: "Loan") -> bool:
        """Whether it was the last, which frees the block."""
        del self._loans[bisect.bisect_left(self._loans, (loan.begin, id(loan)))]
        if not self._loans:
            _link.current().memory.free(self.block)
        return not self._loans

    def overlapping(self, loan: "Loan") -> list["Loan"]:
        """In the order of their starts."""
        first = bisect.bisect_left(self._loans, (loan.begin - self._longest + 1,))
        nearby = self._loans[first : bisect.bisect_left(self._loans, (loan.end,))]
        return [
            other
            for _, _, other in nearby
            if other is not loan and other.has_any_of(loan.begin, loan.end)
        ]


_shadows: dict[int, _Shadow] = {}


class Loan:
    """A tensor whose values are copied to shared memory for a call, and back if it is an output."""

    def __init__(
        self, tensor: torch.Tensor, call: str, library: str, is_output: bool, by_index: bool
    ) -> None:
        """Its elements go `by_index`, or else in the order of their memory."""
        self.is_output = is_output
        self.is_input = not is_output
        #: What reports call it, if anything.
        self.label = ""
        self._call = call
        self._original = self._tensor = _plain(tensor, call, library)
        #: Otherwise the call goes by its size alone.
        self.has_values = not self._original.is_meta
        self._layout = _layout_of(self._original)
        if by_index or self._layout is _Layout.GAPPED:
            self._tensor = self._tensor.contiguous()
        self._tensor = self._tensor.resolve_conj().resolve_neg()
        self.is_copy = self._tensor is not self._original
        if self._tensor.is_complex():
            self._tensor = torch.view_as_real(self._tensor)
        self._storage = self._tensor.untyped_storage()
        self.storage_key: int = self._storage._cdata
        self.size: int = self._tensor.numel() * self._tensor.element_size()
        self.begin: int = (
            self._tensor.storage_offset() * self._tensor.element_size() if self.size else 0
        )
        self.end = self.begin + self.size
        self._checksum: int | None = None
        self._has_been_written = False

    def share(self, is_apart: bool) -> dict[str, Any]:
        """Copies its values, except where an earlier call has yet to deliver, and describes it.

        One that `is_apart` has a block to itself, and so holds nothing back from later calls.
        """
        self._require_storage()
        if _native.is_loaded():
            name = self._call.encode()
            _native.library().ranksim_use_on_host(name, self.address(), self.size, self.is_output)
        needed = self._storage.nbytes() if self.has_values else 1
        shadow = _shadows.get(self.storage_key)
        if is_apart or shadow is None or len(shadow.block.memory) < needed:
            shadow = _Shadow(needed)
        if not is_apart:
            _shadows[self.storage_key] = shadow
        self._shadow, block = shadow, shadow.block
        if own := self._memory():
            kept = [(loan.begin, loan.end) for loan in shadow.overlapping(self) if loan.is_output]
            start = self.begin
            for begin, end in [*kept, (self.end, self.end)]:
                if start < begin:
                    block.memory[start:begin] = own[start - self.begin : begin - self.begin]
                start = max(start, end)
        shadow.add(self)
        return self.describe(block)

    def _require_storage(self) -> None:
        if self.end > self._storage.nbytes():
            message = f"{self._call}: expected a tensor, but its storage has been freed"
            _link.current().refuse(message)

    def address(self) -> int:
        self._require_storage()
        return int(self._storage.data_ptr()) + self.begin

    def programs_address(self) -> int:
        """In the storage of the program's own tensor, which the call may have a copy of."""
        return int(self._original.untyped_storage().data_ptr())

    def describe(self, block: Block) -> dict[str, Any]:
        dtype = dtype_name(self._tensor)
        return {
            "segment": block.segment,
            "block": block.start,
            "offset": self.begin,
            "bytes": self.size,
            "dtype": dtype,
            "shape": list(self._original.shape),
            "strides": self._original.stride(),
            "layout": self._layout,
            "is_meta": not self.has_values,
            "is_on_gpu": self._tensor.is_cuda,
            "is_complex": self._original.is_complex(),
            # A pickle is padded with whatever is in memory, and often holds a path or a UUID.
            "may_vary": dtype == "uint8" and _sites.is_in_object_collective(),
            "may_overflow": _scaling.may_overflow(),
        } | ({"label": self.label} if self.label else {})

    def deliver(self) -> None:
        """Gives the program an output's results."""
        # A later call may have the same memory, and must not take the results for the program's.
        neighbours = _shadows.get(self.storage_key, self._shadow).overlapping(self)
        watchers = [loan for loan in neighbours if loan._checksum is not None]
        for loan in watchers:
            loan.has_been_written()
        if own := self._memory():
            own[:] = self._shadow.block.memory[self.begin : self.end]
        self.copy_back()
        for loan in watchers:
            loan.take_checksum()

    def copy_back(self) -> None:
        """For an output that the call has had a contiguous copy of."""
        if self.is_copy:
            is_complex = self._original.is_complex()
            self._original.copy_(
                torch.view_as_complex(self._tensor) if is_complex else self._tensor
            )

    def release(self) -> None:
        """For one that has been shared."""
        if self._shadow.remove(self) and _shadows.get(self.storage_key) is self._shadow:
            del _shadows[self.storage_key]

    def _memory(self) -> memoryview:
        """Valid until the program runs again, since it may resize the storage."""
        if not self.has_values or self.end > self._storage.nbytes():
            return memoryview(bytearray())
        return view_memory(self._storage.data_ptr() + self.begin, self.size)

    def has_any_of(self, begin: int, end: int) -> bool:
        """For bytes of the same storage."""
        return begin < self.end and self.begin < end and self.size > 0

    def take_checksum(self) -> None:
        self._checksum = zlib.crc32(self._memory())

    def has_been_written(self) -> bool:
        """By the program, since the first checksum. Without one, the program has not run."""
        if self._checksum is not None:
            self._has_been_written |= zlib.crc32(self._memory()) != self._checksum
        return self._has_been_written
