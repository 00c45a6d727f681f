"""Memory that the emulator shares, in which its calls work."""

import collections
import ctypes
import mmap
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

_CLOSE_ON_EXEC = 1
_BLOCK_MIN = 64
_SEGMENT_MIN = 1 << 20
# A larger block gives its pages back when it is freed.
_KEPT_MAX = 1 << 25


@dataclass(eq=False)
class Block:
    segment: int
    start: int
    memory: memoryview


class SharedMemory:
    """A block's size is a power of two. Only the pages that are written take memory."""

    def __init__(self, share: Callable[[int], None]) -> None:
        """`share` hands the descriptor of each new segment to the emulator."""
        self._share = share
        self._segments: list[mmap.mmap] = []
        self._used = 0
        self._lock = threading.RLock()
        self._free = collections.defaultdict[int, list[Block]](list)

    def allocate(self, size: int) -> Block:
        size = 1 << (max(size, _BLOCK_MIN) - 1).bit_length()
        with self._lock:
            if self._free[size]:
                return self._free[size].pop()
            start = -(-self._used // size) * size
            last_size = len(self._segments[-1]) if self._segments else 0
            if start + size > last_size:
                self._add_segment(max(2 * last_size, size, _SEGMENT_MIN))
                start = 0
            self._used = start + size
            memory = memoryview(self._segments[-1])[start : self._used]
            return Block(len(self._segments) - 1, start, memory)

    def free(self, block: Block) -> None:
        if len(block.memory) > _KEPT_MAX:
            self._segments[block.segment].madvise(mmap.MADV_REMOVE, block.start, len(block.memory))
        self._free[len(block.memory)].append(block)

    def _add_segment(self, size: int) -> None:
        # Not every build of Python has os.memfd_create.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"ranksim", _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "shared memory")
        with open(descriptor, "r+b") as file:
            file.truncate(size)
            self._segments.append(mmap.mmap(file.fileno(), size))
            self._share(file.fileno())
