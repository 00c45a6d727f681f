"""Calls in flight. Their results reach the program's tensors when it waits for them."""

import sys
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ranksim import _errors, _gpu, _link, _reads, _sites
from ranksim._tensors import Loan


@dataclass
class Call:
    """One that works in place has its tensor as its input."""

    kind: str
    inputs: list[Loan]
    outputs: list[Loan]
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Place:
    """Where NCCL runs a call."""

    gpu: int | None = None
    #: It has CPU tensors, which only a job that never uses a GPU is let off with.
    is_excused: bool = False

    @staticmethod
    def in_the_cpus_stead() -> "Place":
        """An object collective would have put its tensors on the current GPU."""
        has_gpu = _sites.is_in_object_collective() and torch.cuda.is_available()
        return Place(0 if has_gpu else None, is_excused=True)


def _being_handled() -> str | None:
    error = sys.exc_info()[1]
    return None if error is None or _errors.marked(error) else _errors.describe(error)


class Lane:
    """One of the emulator's groups. Its calls finish in order, as on a CUDA stream."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.is_gloo = False
        self.has_failed = False
        self.flights: deque[Flight] = deque()

    def issue(self, calls: list[Call], timeout: int, is_batch: bool, place: Place) -> "Flight":
        loans: list[Loan] = []
        tensors, orders = [], []
        for call in calls:
            first = len(loans)
            middle = first + len(call.inputs)
            loans += call.inputs + call.outputs
            reduces, keeps_rows = "reduction" in call.arguments, call.kind == "all_to_all_single"
            tensors += [loan.describe(reduces, keeps_rows) for loan in loans[first:]]
            places = {"inputs": [*range(first, middle)], "outputs": [*range(middle, len(loans))]}
            orders.append({"kind": call.kind} | places | call.arguments)
        reply = _link.current().ask(
            "issue",
            [loan.memory() for loan in loans],
            group=self.number,
            tensors=tensors,
            calls=orders,
            is_batch=is_batch,
            is_gloo=self.is_gloo,
            timeout=timeout,
            handling=_being_handled(),
            gpu=None if place.gpu is None else _gpu.slot_of(place.gpu),
            is_excused=place.is_excused,
        )
        return Flight(reply.fields["work"], self, loans, place.gpu)

    def in_its_librarys_words(self, error: Exception) -> Exception:
        """Programs tell a timeout from other errors by its text."""
        if (_errors.marked(error) or {}).get("kind") != "timeout":
            return error
        of_nccl = "Watchdog caught collective operation timeout"
        return _errors.reworded(error, "Gloo: Timed out waiting" if self.is_gloo else of_nccl)

    def abort(self) -> None:
        _link.current().ask("abort", group=self.number)
        self.has_failed = True
        _overlooked.clear()

    def settle(self) -> None:
        """Finishes its calls, as NCCL does when it shuts down."""
        while self.flights:
            flight = self.flights[0]
            had_failed = self.has_failed
            flight.land(flight.is_abandoned())
            if flight.error and not had_failed:
                raise flight.error


def open_lane(members: list[int], name: str, label: str | None) -> Lane:
    """A group of these ranks of the job, made without waiting for any of them."""
    ask = _link.current().ask
    return Lane(ask("open_group", group=0, members=members, name=name, label=label).fields["group"])


_in_flight: dict[int, "Flight"] = {}
# The error of a call that the program has taken for finished, until it learns of some error.
_overlooked: list[Exception] = []
# The loans of the calls that the program runs beside, by their storage.
_watched: dict[int, set[Loan]] = {}


def settle_all() -> None:
    while _in_flight:
        next(iter(_in_flight.values())).lane.settle()
    if _overlooked:
        raise _overlooked.pop()


def settle_gpu(index: int) -> None:
    """Synchronising a GPU is one way to wait for its calls, so none of them is abandoned."""
    for flight in [each for each in _in_flight.values() if each.gpu == index]:
        had_failed = flight.lane.has_failed
        flight.must_be_awaited = False
        flight.finish()
        if flight.error and not had_failed:
            raise flight.error


class Flight:
    def __init__(self, number: int, lane: Lane, loans: list[Loan], gpu: int | None) -> None:
        self.number = number
        self.gpu = gpu
        self.lane = lane
        self.error: Exception | None = None
        self._loans = loans
        # Set for a call that the program runs beside.
        self._handle: Callable[[], object] | None = None
        self.must_be_awaited = False
        lane.flights.append(self)
        _in_flight[number] = self

    def is_over(self) -> bool:
        return self.number not in _in_flight

    def is_done(self) -> bool:
        """A look takes a moment of virtual time."""
        return self.is_over() or bool(
            _link.current().ask("poll", work=self.number).fields["is_done"]
        )

    def hand_to(self, handle: object) -> None:
        self._handle = weakref.ref(handle)
        # PyTorch drops some on purpose, such as Join's.
        self.must_be_awaited = not _sites.is_call_of_torchs_own() and any(
            loan.is_output for loan in self._loans
        )
        for loan in self._loans:
            loan.take_checksum()
            _watched.setdefault(loan.storage_key, set()).add(loan)
        for index, loan in enumerate(self._loans):
            if loan.is_output:
                _reads.watch(loan, work=self.number, index=index)

    def is_abandoned(self) -> bool:
        """Whether it has results, and nothing left by which to wait for them."""
        return self.must_be_awaited and self._handle is not None and self._handle() is None

    def finish(self) -> None:
        while not self.is_over():
            first = self.lane.flights[0]
            first.land(first is not self and first.is_abandoned())

    def land(self, is_abandoned: bool) -> None:
        """For the first of its lane."""
        watched = self._loans if self._handle else []
        written = [index for index, loan in enumerate(watched) if loan.has_been_written()]
        for loan in watched:
            _reads.unwatch(loan)
            _watched[loan.storage_key].remove(loan)
            if not _watched[loan.storage_key]:
                del _watched[loan.storage_key]
        self.lane.flights.popleft()
        del _in_flight[self.number]
        outputs = [loan for loan in self._loans if loan.is_output]
        self._loans = []

        # A later call may have the same memory, and must not take the results for the program's.
        later: set[Loan] = set()
        for loan in outputs:
            later.update(filter(loan.overlaps, _watched.get(loan.storage_key, ())))
        for loan in later:
            loan.has_been_written()
        try:
            _link.current().ask(
                "wait",
                into=[loan.memory() for loan in outputs],
                work=self.number,
                written=written,
                is_abandoned=is_abandoned,
            )
        except dist.DistError as error:
            self.error = self.lane.in_its_librarys_words(error)
            self.lane.has_failed = True
            return
        for loan in outputs:
            loan.copy_back()
        for loan in later:
            loan.take_checksum()


class Work(dist.Work):
    """It has no flight while its batch is being collected."""

    def __init__(self, results: list[torch.Tensor]) -> None:
        super().__init__()
        self.results = results
        #: For a receive, the rank in its group that it is from.
        self.source = -1
        self.flight: Flight | None = None

    def _issued(self) -> Flight:
        if self.flight is None:
            _link.current().refuse("wait: expected a call that was issued, but its batch was not")
        return self.flight

    def wait(self, timeout: timedelta | None = None) -> bool:
        flight = self._issued()
        if timeout and timeout > timedelta() and not flight.is_over():
            _link.current().ask("limit", work=flight.number, timeout=_link.nanoseconds(timeout))
        flight.finish()
        if error := self.exception():
            raise error
        return True

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_completed(self) -> bool:
        flight = self._issued()
        had_failed = flight.lane.has_failed
        if flight.is_done():
            flight.finish()
        if flight.error and not had_failed:
            _overlooked[:] = [flight.error]
        return flight.is_over()

    def exception(self) -> Exception | None:
        error = self._issued().error
        if error:
            _overlooked.clear()
        return error

    def is_success(self) -> bool:
        return self.exception() is None

    def _source_rank(self) -> int:
        return self.source

    def result(self) -> list[torch.Tensor]:
        return self.results

    def get_future(self) -> Any:
        """Finishes the call first, since DDP waits on futures in C++, out of our sight."""
        self.wait()
        future = torch.futures.Future()
        future.set_result(self.results)
        return future
