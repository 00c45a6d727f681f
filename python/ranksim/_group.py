"""A process group whose calls the emulator makes. Its methods have the names that c10d gives."""

import sys
import warnings
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ranksim import _link
from ranksim._tensors import Layout
from ranksim._work import Call, Lane, Work, lend

Tensors = list[Tensor]

_REDUCTIONS = {"sum", "product", "min", "max", "avg", "premul_sum"}


def open_lane(members: list[int], name: str, label: str | None) -> Lane:
    """A group of these ranks of the job, made without waiting for any of them."""
    ask = _link.current().ask
    return Lane(ask("open_group", group=0, members=members, name=name, label=label).fields["group"])


def _listed(tensors: Tensor | Tensors) -> Tensors:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _one(tensors: Tensor | Tensors, call: str) -> Tensors:
    if len(listed := _listed(tensors)) != 1:
        _link.current().refuse(f"{call}: NCCL takes one tensor for each call, got {len(listed)}")
    return listed


def _only_list(lists: list[Tensors] | Tensors) -> Tensors:
    """c10d wraps a list of a tensor for each rank in another, which is empty off the root."""
    return [tensor for inner in lists for tensor in _listed(inner)]


def _reduction(opts: Any, call: str) -> dict[str, Any]:
    op = getattr(opts, "reduceOp", dist.ReduceOp.SUM if opts is None else opts)
    name = getattr(op, "op", op).name.lower()
    if name not in _REDUCTIONS:
        _link.current().refuse(f"{call}: NCCL has no ReduceOp.{name.upper()}")
    if name != "premul_sum":
        return {"reduction": name}
    return {"reduction": name, "factor": float(op.__getstate__()[1])}


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


class Group(dist.ProcessGroup):
    def __init__(
        self, lane: Lane, members: list[int], name: str, backend: str, timeout: timedelta
    ) -> None:
        """`members` are ranks of the job. `name` is the same on all of them."""
        super().__init__(members.index(_link.current().rank), len(members))
        self.members = members
        self.store: Any = None
        self._lane = lane
        self._pair_lanes: dict[int, Lane] = {}
        self._lasting_name = name
        self.backend_name = backend
        self._timeout = timeout
        self._name = self._description = ""
        self._is_closed = False
        self._batch: tuple[list[Call], Work] | None = None

    def __repr__(self) -> str:
        # PyTorch puts it into errors, which must not differ from run to run.
        return f"<the process group of ranks {self.members}>"

    # Collectives.

    def allreduce(self, tensors: Tensor | Tensors, opts: Any = None) -> Work | None:
        return self.allreduce_coalesced(_one(tensors, "all_reduce"), opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work | None:
        how = _reduction(opts, "all_reduce")
        calls = [Call("all_reduce", [loan], [], how) for loan in lend(tensors, "all_reduce", True)]
        return self._issue(calls, opts, tensors)

    def reduce(self, tensors: Tensor | Tensors, opts: Any = None) -> Work | None:
        tensors, root = _one(tensors, "reduce"), _root(opts)
        how = _reduction(opts if hasattr(opts, "reduceOp") else None, "reduce") | {"peer": root}
        loans = lend(tensors, "reduce", is_output=root == self.rank())
        return self._issue([Call("reduce", loans, [], how)], opts, tensors)

    def broadcast(self, tensors: Tensor | Tensors, opts: Any = None) -> Work | None:
        tensors, root = _one(tensors, "broadcast"), _root(opts)
        loans = lend(tensors, "broadcast", is_output=root != self.rank())
        return self._issue([Call("broadcast", loans, [], {"peer": root})], opts, tensors)

    def allgather(self, outputs: Any, inputs: Tensor | Tensors, opts: Any = None) -> Work | None:
        name, outputs = "all_gather", _only_list(outputs)
        sent = lend(_one(inputs, name), name, False, Layout.ORDERED)
        call = Call(name, sent, lend(outputs, name, True, Layout.ANY), {})
        return self._issue([call], opts, outputs)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work | None:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work | None:
        return self._issue_pairs("all_gather", outputs, inputs, {}, opts)

    def reduce_scatter(
        self, outputs: Tensor | Tensors, inputs: Any, opts: Any = None
    ) -> Work | None:
        name = "reduce_scatter"
        outputs, sent = _one(outputs, name), lend(_only_list(inputs), name, False, Layout.ANY)
        call = Call(name, sent, lend(outputs, name, True, Layout.ORDERED), _reduction(opts, name))
        return self._issue([call], opts, outputs)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work | None:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work | None:
        how = _reduction(opts, "reduce_scatter")
        return self._issue_pairs("reduce_scatter", outputs, inputs, how, opts)

    def gather(self, outputs: Any, inputs: Tensor | Tensors, opts: Any = None) -> Work | None:
        name, outputs = "gather", _only_list(outputs)
        sent = lend(_one(inputs, name), name, False, Layout.ORDERED)
        call = Call(name, sent, lend(outputs, name, True, Layout.ANY), {"peer": _root(opts)})
        return self._issue([call], opts, outputs)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work | None:
        outputs = [output] if _root(opts) == self.rank() else []
        sent, received = lend([input], "gather", False), lend(outputs, "gather", True)
        call = Call("gather_single", sent, received, {"peer": _root(opts)})
        return self._issue([call], opts, outputs)

    def scatter(self, outputs: Tensor | Tensors, inputs: Any, opts: Any = None) -> Work | None:
        name = "scatter"
        outputs, sent = _one(outputs, name), lend(_only_list(inputs), name, False, Layout.ANY)
        call = Call(name, sent, lend(outputs, name, True, Layout.ORDERED), {"peer": _root(opts)})
        return self._issue([call], opts, outputs)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work | None:
        name = "all_to_all"
        call = Call(name, lend(inputs, name, False), lend(outputs, name, True), {})
        return self._issue([call], opts, outputs)

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: list[int],
        input_splits: list[int],
        opts: Any = None,
    ) -> Work | None:
        name = "all_to_all_single"
        how = {
            "input_splits": [*map(int, input_splits)],
            "output_splits": [*map(int, output_splits)],
        }
        call = Call(name, lend([input], name, False), lend([output], name, True), how)
        return self._issue([call], opts, [output])

    def barrier(self, opts: Any = None) -> Work | None:
        return self._issue([Call("barrier", [], [], {})], opts, [])

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        if self.backend_name == "nccl":
            _link.current().refuse(
                "monitored_barrier: NCCL has none; make a group with gloo for it"
            )
        self.barrier(SimpleNamespace(timeout=timeout, asyncOp=False))

    def allgather_coalesced(self, *_: Any) -> None:
        _link.current().refuse("all_gather_coalesced: NCCL has none; use all_gather_into_tensor")

    # Their names up to PyTorch 2.12.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # Sends and receives.

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work | None:
        self._warn_of(tag)
        loans = lend(_one(tensors, "send"), "send", False, Layout.DENSE)
        return self._transfer(Call("send", loans, [], {"peer": int(peer)}), tensors)

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work | None:
        self._warn_of(tag)
        loans = lend(_one(tensors, "recv"), "recv", True, Layout.DENSE)
        return self._transfer(Call("recv", [], loans, {"peer": int(peer)}), tensors)

    def _warn_of(self, tag: int) -> None:
        if tag != 0 and self.backend_name != "nccl":
            text = "ranksim pairs sends and receives in order, as NCCL does, and ignores their tags"
            warnings.warn(text, RuntimeWarning, stacklevel=1)

    def recv_anysource(self, *_: Any) -> None:
        _link.current().refuse("recv: NCCL cannot receive from any source; pass src")

    def _transfer(self, call: Call, tensors: Tensors) -> Work | None:
        """Outside a batch, each pair of ranks has a communicator of its own, as in PyTorch."""
        peer = call.arguments["peer"]
        if self._batch or self._is_closed or peer == self.rank() or not 0 <= peer < self.size():
            return self._issue([call], None, tensors)
        if peer not in self._pair_lanes:
            pair = sorted([self.members[self.rank()], self.members[peer]])
            label = f"pair {pair[0]}:{pair[1]}"
            self._pair_lanes[peer] = open_lane(pair, f"pair in {self._lasting_name}", label)
        call.arguments["peer"] = int(self.members[peer] > self.members[self.rank()])
        return self._issue([call], None, tensors, self._pair_lanes[peer])

    # Issuing.

    def _start_coalescing(self, device: Any = None) -> None:
        self._batch = [], Work([])

    def _end_coalescing(self, device: Any = None) -> Work:
        if self._batch is None:
            _link.current().refuse("batch: expected one that has begun")
        (calls, work), self._batch = self._batch, None
        work.flight = self._lane.issue(calls, _link.nanoseconds(self._timeout), is_batch=True)
        work.flight.hand_to(work)
        return work

    def discard_batch(self) -> None:
        self._batch = None

    def _issue_pairs(
        self, name: str, outputs: Tensors, inputs: Tensors, how: dict[str, Any], opts: Any
    ) -> Work | None:
        calls = [
            Call(f"{name}_single", lend([sent], name, False), lend([received], name, True), how)
            for received, sent in zip(outputs, inputs, strict=True)
        ]
        return self._issue(calls, opts, outputs)

    def _issue(
        self, calls: list[Call], opts: Any, results: Tensors, lane: Lane | None = None
    ) -> Work | None:
        if self._is_closed:
            _link.current().refuse("expected a process group, but this one has been destroyed")
        is_async = getattr(opts, "asyncOp", True)
        if self._batch:
            collected, work = self._batch
            collected += calls
            work.results += results
            return work if is_async else None

        timeout = getattr(opts, "timeout", self._timeout)
        limit = _link.nanoseconds(timeout if timeout > timedelta() else self._timeout)
        work = Work(list(results))
        work.flight = (lane or self._lane).issue(calls, limit, is_batch=len(calls) != 1)
        if is_async:
            work.flight.hand_to(work)
        else:
            work.wait()
        return work

    # The group itself.

    def _lanes(self) -> list[Lane]:
        return [] if self._is_closed else [self._lane, *self._pair_lanes.values()]

    def shutdown(self) -> None:
        # In a `finally`, waiting would put a timeout in the place of the real error.
        link = _link.active
        if link is not None and sys.exc_info()[1] is None:
            for lane in self._lanes():
                lane.settle()
                if lane.number != 0:
                    link.ask("leave", group=lane.number)
        self._is_closed = True

    def abort(self) -> None:
        for lane in self._lanes():
            _link.current().ask("abort", group=lane.number)
            lane.has_failed = True

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout

    def _get_backend(self, device: Any) -> Any:
        return SimpleNamespace(
            supports_coalescing=True,
            supports_splitting=False,
            options=SimpleNamespace(_timeout=self._timeout),
            _set_default_timeout=self.set_timeout,
            name=self.name,
        )

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def get_group_store(self) -> Any:
        return self.store

    def name(self) -> str:
        return self.backend_name

    def getBackendName(self) -> str:
        """For C++, which would take a group named gloo or nccl for one of its own."""
        return "ranksim"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
