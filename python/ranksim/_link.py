"""A rank's socket to its fiber in the emulator, which makes its calls for it."""

import json
import os
import socket
import struct
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn, Protocol

from ranksim import _errors, _sites

PROTOCOL = 2

Blob = bytes | memoryview

_NANOSECONDS_MAX = 2**63 - 1
_SMALL_MESSAGE_MAX = 1 << 16
_THREADS_WARNING = (
    "ranksim makes a rank's calls one at a time, so those of a second thread can cause a hang "
    "that a real job would not have, and the seed does not fix their order"
)


def nanoseconds(time: timedelta | float) -> int:
    if isinstance(time, timedelta):
        return min(time // timedelta(microseconds=1) * 1000, _NANOSECONDS_MAX)
    return round(min(time * 1e9, _NANOSECONDS_MAX))


@dataclass
class Reply:
    fields: dict[str, Any]
    blobs: list[bytes]


class GpuMeter(Protocol):
    def read(self) -> list[tuple[int, int, int]]:
        """For each GPU: its place in the host, the bytes in use, and the most that have been."""

    def note_others(self, sizes: list[int]) -> None:
        """For each of those, the bytes that other ranks hold on it."""


gpu_meter: GpuMeter | None = None


class Link:
    """Times are in nanoseconds."""

    def __init__(self, descriptor: int, posting: dict[str, Any], **claim: int) -> None:
        """A worker of a script's own has a `claim` to a `rank` of a `size`."""
        self.rank: int = claim.get("rank", posting["rank"])
        self.size: int = claim.get("size", posting["size"])
        self.is_worker = bool(claim)
        self.has_all_ranks = self.size == posting["size"]
        self.has_gloo: bool = posting["has_gloo"]
        self.now: int = posting["now"]
        self.epoch: int = posting["epoch"]
        self.uptime: int = posting["uptime"]
        self.locator = _sites.Locator(posting["folder"])
        # A finaliser may run in the middle of a request, so these go with the next.
        self.closed_stores: list[int] = []
        self.is_broken = False
        self.requests = 0
        self.has_formed_a_world = self.has_met_others = False
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._reader = self._socket.makefile("rb")
        self._lock = threading.RLock()
        self._send(
            {
                "op": "hello",
                "protocol": PROTOCOL,
                "pid": os.getpid(),
                "hidden": _sites.hidden_folders(),
                "installed": _sites.INSTALLED,
                "base": self.locator.base,
                "claim": claim or None,
            }
        )

    def __del__(self) -> None:
        self._reader.close()
        self._socket.close()

    def ask(
        self, op: str, blobs: Sequence[Blob] = (), into: Sequence[memoryview] = (), **fields: Any
    ) -> Reply:
        """Blocks for as long as the fiber does, and raises its error.

        The reply's blobs go straight `into` those of the same size.
        """
        fields["op"] = op
        if "site" not in fields:
            fields["site"] = self.locator.caller()
        if threading.current_thread() is not threading.main_thread():
            warnings.warn(_THREADS_WARNING, RuntimeWarning, stacklevel=1)
        with self._lock:
            self.requests += 1
            self.has_met_others |= op != "sleep"
            if self.is_broken:
                raise RuntimeError("this rank was interrupted in a call, and can make no more")
            self.is_broken = True
            fields["closed_stores"], self.closed_stores = self.closed_stores, []
            fields["gpu_bytes"] = gpu_meter.read() if gpu_meter else []
            self._send(fields, blobs)
            reply = self._receive(into)
            self.is_broken = False
        self.now = reply.fields["now"]
        if gpu_meter:
            gpu_meter.note_others(reply.fields.get("others_gpu_bytes", []))
        if failure := reply.fields.get("error"):
            raise _errors.exception_for(failure, is_of_a_store=op.endswith("store"))
        return reply

    def refuse(self, message: str) -> NoReturn:
        """Raises a UsageError, which the run hears of even if the program catches it."""
        self.ask("misuse", message=message)
        raise _errors.UsageError(message)

    def note_initialised(self) -> None:
        """Ends the time allowed for imports. It is no request, so the ranks stay side by side."""
        self.has_formed_a_world = self.has_met_others = True
        with self._lock:
            self._send({"op": "initialised"})

    def note_world(self, members: list[int], terms: str) -> None:
        with self._lock:
            self._send(
                {"op": "world", "members": members, "terms": terms, "site": self.locator.caller()}
            )

    def keep_from_children(self) -> None:
        self._socket.set_inheritable(False)

    def _send(self, fields: dict[str, Any], blobs: Sequence[Blob] = ()) -> None:
        parts = [json.dumps(fields, ensure_ascii=False).encode(errors="replace"), *blobs]
        sizes = [len(part) for part in parts]
        parts.insert(0, struct.pack(f"{1 + len(parts)}Q", len(parts), *sizes))
        for part in [b"".join(parts)] if sum(sizes) <= _SMALL_MESSAGE_MAX else parts:
            self._socket.sendall(part)

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            # The emulator has gone, and this process is about to be killed.
            os._exit(1)
        return data

    def _receive(self, into: Sequence[memoryview]) -> Reply:
        (count,) = struct.unpack("Q", self._read(8))
        first_size, *sizes = struct.unpack(f"{count}Q", self._read(8 * count))
        reply = Reply(json.loads(self._read(first_size)), [])
        for index, size in enumerate(sizes):
            if index >= len(into) or len(into[index]) != size:
                reply.blobs.append(self._read(size))
            elif self._reader.readinto(into[index]) < size:
                os._exit(1)
        return reply


# None in a process that is no rank, such as a rank's child.
active: Link | None = None


def current() -> Link:
    if active is None:
        raise _errors.UsageError(
            "this process is not a rank: it was started by one, or has yet to call "
            "init_process_group"
        )
    return active
