"""Calls on a GPU's tensors. They are work on its streams, and the host does not wait for them."""

import contextlib
import ctypes
import itertools
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ranksim import _gpu, _link, _work
from ranksim._backends import GLOO
from ranksim._gpu import _native, _work_log
from ranksim._memory import Block
from ranksim._tensors import Loan, view_memory
from ranksim._training import _origins

# Its number among c10's types of device.
_CUDA = 1


@dataclass
class _Copy:
    """One tensor's block of shared memory. An action's claim keeps the tensor's bytes valid."""

    address: int
    size: int
    #: None if the call carries no values.
    block: Block | None
    #: Its call's place in the batch.
    call: int

    def fill(self) -> None:
        assert self.block
        self.block.memory[: self.size] = view_memory(self.address, self.size)

    def deliver(self) -> None:
        if self.block:
            view_memory(self.address, self.size)[:] = self.block.memory[: self.size]


class _Marks:
    """A byte for each call, which says that its inputs, and later its results, are made up."""

    def __init__(self, count: int) -> None:
        self.block = _link.current().memory.allocate(count)
        self.block.memory[:count] = bytes(count)

    def note_input(self, copy: _Copy, is_made_up: bool) -> None:
        self.block.memory[copy.call] |= is_made_up

    def is_made_up(self, output: _Copy) -> bool:
        return output.block is None or self.block.memory[output.call] != 0

    def describe(self) -> dict[str, Any]:
        place = {"segment": self.block.segment, "block": self.block.start, "offset": 0}
        return place | {"is_meta": False, "may_vary": False, "may_overflow": False}


class _Transfers:
    """Takes the inputs as soon as they are there, and gives the outputs back when the call ends."""

    def __init__(self, calls: list[_work.Call]) -> None:
        self.finish: int = _native.library().ranksim_add_action()
        self.fill = 0
        self.has_failed = False
        self.allocations: list[int] = []
        self.marks = _Marks(len(calls)) if _gpu.is_shapes_only() else None
        self._blocks = [self.marks.block] if self.marks else []
        self._places = {
            id(loan): place
            for place, call in enumerate(calls)
            for loan in (*call.inputs, *call.outputs)
        }
        self._late_inputs: list[_Copy] = []
        self._outputs: list[_Copy] = []
        _work_log.actions[self.finish] = self._end

    def share(self, loan: Loan) -> dict[str, Any]:
        native, offset = _native.library(), ctypes.c_int64()
        copy = _Copy(loan.address(), loan.size, None, self._places[id(loan)])
        if loan.has_values or not self.marks:
            copy.block = _link.current().memory.allocate(loan.size)
            self._blocks.append(copy.block)
        allocation = native.ranksim_locate(copy.address, offset) if copy.size else 0
        self.allocations += [allocation] * (allocation != 0)
        if loan.is_copy and loan.is_output and copy.size:
            self.allocations.append(
                native.ranksim_locate(loan.programs_address(), ctypes.c_int64())
            )
        if loan.is_input and copy.block and copy.size:
            self._take(copy)
        if loan.is_output and copy.size:
            self._outputs += [] if self.marks and native.ranksim_is_blank(copy.address) else [copy]
        described = loan.describe(copy.block or self._blocks[0])
        return described | {"allocation": allocation, "offset": offset.value}

    def _take(self, copy: _Copy) -> None:
        native = _native.library()
        _origins.note_sent(copy.address)
        if native.ranksim_claim(0, copy.address, copy.size, False):
            self._late_inputs.append(copy)
            return
        copy.fill()
        if self.marks:
            self.marks.note_input(copy, native.ranksim_is_made_up(copy.address))

    def claim(self) -> None:
        """Once all are shared, since an input may be a part of an output."""
        native = _native.library()
        if self._late_inputs:
            self.fill = native.ranksim_add_action()
            _work_log.actions[self.fill] = self._fill_late
        for copy in self._late_inputs:
            native.ranksim_claim(self.fill, copy.address, copy.size, False)
        for copy in self._outputs:
            native.ranksim_claim(self.finish, copy.address, copy.size, True)

    def cancel(self) -> None:
        if _work_log.actions.pop(self.finish, None):
            self._end(has_succeeded=False)
            _native.library().ranksim_finish_action(self.finish)

    def _fill_late(self, _: bool) -> None:
        for index, copy in enumerate(self._late_inputs):
            copy.fill()
            if self.marks:
                is_made_up = _native.library().ranksim_has_claimed_made_up(self.fill, index)
                self.marks.note_input(copy, is_made_up)

    def _end(self, has_succeeded: bool) -> None:
        self.has_failed = not has_succeeded
        for index, copy in enumerate(self._outputs if has_succeeded else []):
            copy.deliver()
            if self.marks:
                is_made_up = self.marks.is_made_up(copy)
                _native.library().ranksim_note_delivery(self.finish, index, is_made_up)
        for block in self._blocks:
            _link.current().memory.free(block)
        # A call may fail before it has begun.
        if _work_log.actions.pop(self.fill, None):
            _native.library().ranksim_finish_action(self.fill)


def _stream(number: int, device: int) -> Any:
    return torch.cuda.Stream(stream_id=number, device_index=device, device_type=_CUDA)


class StreamReceipt:
    """What ProcessGroupNCCL's Work does. Gloo's is the same, except that its wait blocks."""

    def __init__(
        self,
        calls: list[_work.Call],
        device: int,
        is_async: bool,
        blocks_the_host: bool,
        **fields: Any,
    ) -> None:
        self.sender = -1
        self._held: list[Loan] = []
        self._error: Exception | None = None
        self._device, self._library = device, fields["library"]
        self._blocks_the_host = blocks_the_host
        self._is_barrier = any(call.arguments["kind"] == "barrier" for call in calls)
        self._transfers = transfers = _Transfers(calls)
        loans = [loan for call in calls for loan in itertools.chain(call.inputs, call.outputs)]
        current = _native.library().ranksim_stream(device)
        try:
            described = _work.describe(calls, transfers.share)
            transfers.claim()
            terms: dict[str, Any] = {
                "device": device,
                "current": current * 256 + device,
                "is_async": is_async,
            }
            terms |= {"fill": transfers.fill, "finish": transfers.finish}
            terms |= {"marks": transfers.marks.describe()} if transfers.marks else {}
            reply = _work.ask_to_issue(described, on_stream=terms, **fields)
        except BaseException:
            transfers.cancel()
            raise
        self._number = reply.fields["work"]
        self._stream = reply.fields["stream"] if is_async else current

        stream = _stream(self._stream, device)
        if copied := [loan for loan in loans if loan.is_output and loan.is_copy]:
            with stream:
                for loan in copied:
                    loan.copy_back()
        self._end = torch.Event(f"cuda:{device}")
        self._end.record(stream)
        if is_async and any("tag" in call.arguments for call in calls):
            self._tell_the_allocator()
        elif is_async:
            self._held = loans

    def __del__(self) -> None:
        # PyTorch holds the tensors of a call that is never waited for until it has finished.
        if self._held:
            self._tell_the_allocator()

    def _tell_the_allocator(self) -> None:
        for allocation in self._transfers.allocations:
            _native.library().ranksim_record_stream(allocation, self._stream * 256 + self._device)

    def wait(self, timeout: timedelta | None) -> None:
        if timeout or self._blocks_the_host:
            if error := self._await(timeout):
                raise error
            self._end.synchronize()
        current = _stream(_native.library().ranksim_stream(self._device), self._device)
        self._end.wait(current)
        self._held = []
        if self._is_barrier:
            current.synchronize()

    def _await(self, timeout: timedelta | None) -> Exception | None:
        limit = _link.nanoseconds(timeout) if timeout else None
        try:
            if self._error is None:
                _link.current().ask("await", work=self._number, timeout=limit)
        except dist.DistError as error:
            self._error = _work.in_the_words_of(self._library, error)
        return self._error

    def is_completed(self) -> bool:
        return bool(self._end.query())

    def exception(self) -> Exception | None:
        return self._await(None) if self._transfers.has_failed else None

    def future(self, results: list[torch.Tensor]) -> Any:
        """It is complete at once, and whatever waits for it waits for the call, on its stream."""
        future = torch.futures.Future(devices=[self._device])
        # The work log takes an event's number for a stream that has just that event's work.
        place: Any = _stream(self._end.event_id, self._device)
        if self._library == GLOO:
            self.wait(None)
            place = contextlib.nullcontext()
        with place:
            future.set_result(results)
        return future
