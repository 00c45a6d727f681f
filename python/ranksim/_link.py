"""A rank's socket to its fiber in the emulator, which makes its calls for it."""

import json
import os
import select
import socket
import struct
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn, Protocol

from ranksim import _errors, _memory, _posting, _sites

PROTOCOL = 7
KINDS_FROM_FACTS = ("batches", "divergence", "file_race", "no_update", "non_finite", "sampler")

_NANOSECONDS_MAX = 2**63 - 1
_LOCK_PATIENCE = 0.01
_TURN_POLL_MILLISECONDS = 1000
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


class WorkLog(Protocol):
    has_been_used: bool

    def take(self) -> bytes:
        """What the process has given its GPUs since this was last called."""

    def has_blocked(self) -> bool:
        """Whether the host has waited for a GPU in that time."""

    def carry_out(self, due: list[int]) -> list[Exception]:
        """Returns the errors of those actions."""


gpu_meter: GpuMeter | None = None
work_log: WorkLog | None = None
#: Whether the process must wait for its turn before it goes on after a reply.
needs_turn_at_once: Callable[[], bool] = bool


def _pack(fields: dict[str, Any], blobs: Sequence[bytes] = ()) -> bytes:
    parts = [json.dumps(fields, ensure_ascii=False).encode(errors="replace"), *blobs]
    return b"".join([struct.pack(f"{1 + len(parts)}Q", len(parts), *map(len, parts)), *parts])


class Link:
    """Times are in nanoseconds."""

    def __init__(self, descriptor: int, posting: dict[str, Any], **claim: int) -> None:
        """A worker of a script's own has a `claim` to a `rank` of a `size`."""
        self.rank: int = claim.get("rank", posting["rank"])
        self.size: int = claim.get("size", posting["size"])
        self.is_worker = bool(claim)
        self.has_all_ranks = self.size == posting["size"]
        self.has_gloo: bool = posting["has_gloo"]
        #: Otherwise no check has a use for them.
        self.wants_facts: bool = bool(posting["tests_resuming"] or posting["sampled_steps"]) or any(
            kind not in posting["dropped_checks"] for kind in KINDS_FROM_FACTS
        )
        self.now: int = posting["now"]
        self.epoch: int = posting["epoch"]
        self.uptime: int = posting["uptime"]
        self.locator = _sites.Locator(posting["folder"])
        # A finaliser may run in the middle of a request, so these go with the next.
        self.closed_stores: list[int] = []
        self._facts: list[dict[str, Any]] = []
        self.is_broken = False
        self.requests = 0
        #: Nobody waits for one before the first request, or during a request.
        self.has_turn = True
        # What the other ranks print before their first requests comes after what rank 0 does.
        self._is_output_held = self.rank != 0
        self._is_aside = self._has_asked_for_turn = False
        self.has_unfinished_calls = False
        self.memory = _memory.SharedMemory(lambda segment: current().share_segment(segment))
        self.has_formed_a_world = self.has_met_others = False
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._reader = self._socket.makefile("rb")
        self._lock = threading.RLock()
        self.tell(
            "hello",
            protocol=PROTOCOL,
            pid=os.getpid(),
            hidden=_sites.hidden_folders(),
            installed=_sites.INSTALLED,
            base=self.locator.base,
            claim=claim or None,
        )

    def __del__(self) -> None:
        self._reader.close()
        self._socket.close()

    def tell(self, op: str, blobs: Sequence[bytes] = (), **fields: Any) -> None:
        """It waits for no reply."""
        with self._lock:
            self._socket.sendall(_pack(fields | {"op": op}, blobs))

    def note(self, fact: str, **fields: Any) -> None:
        """For the checks. It goes with the next request, and so keeps its place among the calls."""
        self._facts.append(fields | {"fact": fact})

    def ask(self, op: str, blobs: Sequence[bytes] = (), **fields: Any) -> Reply:
        """Blocks for as long as the fiber does, and raises its error."""
        if "site" not in fields:
            fields["site"] = self.locator.caller()
        if op != "streams" and threading.current_thread() is not threading.main_thread():
            warnings.warn(_THREADS_WARNING, RuntimeWarning, stacklevel=1)
        with self._lock:
            self.requests += 1
            self.has_met_others |= op not in ("sleep", "streams")
            if self.is_broken:
                raise RuntimeError("this rank was interrupted in a call, and can make no more")
            if self._has_asked_for_turn:
                self._await_turn()
            self.is_broken = self.has_turn = True
            fields["closed_stores"], self.closed_stores = self.closed_stores, []
            if self._facts:
                fields["facts"], self._facts = self._facts, []
            fields["gpu_bytes"] = gpu_meter.read() if gpu_meter else []
            if log := work_log.take() if work_log else b"":
                fields["has_work_log"], blobs = True, [*blobs, log]
            self.tell(op, blobs, **fields)
            reply, late_errors = self._await_reply()
            self.is_broken = self._is_output_held = False
            self.has_turn = reply.fields.get("has_turn", True)
        if not self.has_turn and needs_turn_at_once():
            self.take_turn()
        self.now = reply.fields["now"]
        self.has_unfinished_calls = reply.fields.get("has_unfinished", False)
        if gpu_meter:
            gpu_meter.note_others(reply.fields.get("others_gpu_bytes", []))
        if failure := reply.fields.get("error"):
            raise _errors.exception_for(failure, is_of_a_store=op.endswith("store"))
        if late_errors:
            raise late_errors[0]
        return reply

    def _await_reply(self) -> tuple[Reply, list[Exception]]:
        errors: list[Exception] = []
        while True:
            reply = self._receive()
            if work_log and "due" in reply.fields:
                errors += work_log.carry_out(reply.fields["due"])
            if not reply.fields.get("is_interim"):
                return reply, errors
            self.tell("resume")

    def _aside(self, action: Callable[[], object]) -> bool:
        """False, at once, in the middle of a message or a request, as a finaliser may be."""
        while not self._lock.acquire(timeout=_LOCK_PATIENCE):
            if self.is_broken:
                return False
        is_free = not (self.is_broken or self._is_aside)
        try:
            if is_free:
                self._is_aside = True
                action()
        finally:
            self._is_aside &= not is_free
            self._lock.release()
        return is_free

    def _await_turn(self) -> None:
        # A signal's handler may cut the wait short, or make a request in the middle of it.
        if not self._has_asked_for_turn:
            self._has_asked_for_turn = True
            self.tell("turn")
        arrival = select.poll()
        arrival.register(self._socket, select.POLLIN)
        while self._has_asked_for_turn:
            if arrival.poll(_TURN_POLL_MILLISECONDS) and self._has_asked_for_turn:
                self._has_asked_for_turn = False
                self._receive()
                self.has_turn, self._is_output_held = True, False

    def take_turn(self, is_for_output: bool = False) -> None:
        """Blocks until the ranks that were answered before this one have stopped computing."""
        if not self.has_turn or (is_for_output and self._is_output_held):
            self._aside(self._await_turn)

    def has_to_hand_over_output(self) -> bool:
        return not self.has_turn or self._is_output_held

    def hand_over_output(self, stream: int, text: bytes) -> bool:
        """The emulator writes it in this rank's turn, even if the process has died by then."""
        return self._aside(lambda: self.tell("print", [text], stream=stream))

    def can_ask(self) -> bool:
        """Not from a finaliser in the middle of a request. It waits for another thread's."""
        with self._lock:
            return not self.is_broken

    def refuse(self, message: str) -> NoReturn:
        """Raises a UsageError, which the run hears of even if the program catches it."""
        self.ask("misuse", message=message)
        raise _errors.UsageError(message)

    def note_initialised(self) -> None:
        """Ends the time allowed for imports. It is no request, so the ranks stay side by side."""
        self.has_formed_a_world = self.has_met_others = True
        self.tell("initialised")

    def share_segment(self, descriptor: int) -> None:
        with self._lock:
            socket.send_fds(self._socket, [_pack({"op": "memory"})], [descriptor])

    def keep_from_children(self) -> None:
        self._socket.set_inheritable(False)

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            # The emulator has gone, and this process is about to be killed.
            os._exit(1)
        return data

    def _receive(self) -> Reply:
        (count,) = struct.unpack("Q", self._read(8))
        fields, *blobs = map(self._read, struct.unpack(f"{count}Q", self._read(8 * count)))
        return Reply(json.loads(fields), blobs)


# None in a process that is no rank, such as a rank's child.
active: Link | None = None


def locator() -> _sites.Locator:
    """Also for a worker that has yet to become a rank."""
    return active.locator if active else _sites.Locator(_posting.current.get("folder", os.getcwd()))


def current() -> Link:
    if active is None:
        raise _errors.UsageError(
            "this process is not a rank: it was started by one, or has yet to call "
            "init_process_group"
        )
    return active
