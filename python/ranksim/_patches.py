"""What is changed in PyTorch once it has been imported, other than its GPUs."""

import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim import _errors, _hooks, _link, _objects, _posting, _scaling, _store
from ranksim._backends import GLOO
from ranksim._founding import Founder
from ranksim._group import Group
from ranksim._work import Work


class _NoCudaError(_errors.UsageError, AssertionError):
    """Code that probes for CUDA expects the AssertionError of a build without it."""


def _refuse_cuda() -> NoReturn:
    raise _NoCudaError(
        "this run has no GPUs, since it was asked for none; keep tensors on the CPU where "
        "torch.cuda.is_available() is False"
    )


def _default_timeout(backend: str) -> timedelta:
    return timedelta(microseconds=_posting.current["timeout"] // 1000)


def _job_store(host: str, port: int, rank: int, size: int, timeout: timedelta, *_: Any) -> Any:
    store = _store.TCPStore(host, _posting.current["master_port"], timeout=timeout)
    store.port = port
    return store


def _set_timeout(timeout: timedelta, group: Any = None) -> None:
    # A fake group has none.
    if isinstance(group := group or c10d._get_default_group(), Group):
        group.set_timeout(timeout)


def _note_misuse(function_name: str, *_: Any, **__: Any) -> dict[str, Any]:
    """c10d calls this, to log it, with each exception that leaves one of its functions."""
    error, link = sys.exc_info()[1], _link.active
    if link and isinstance(error, ValueError | TypeError) and not _errors.marked(error):
        try:
            link.refuse(f"{function_name}: {error}")
        except _errors.UsageError as refusal:
            _errors.mark(error, _errors.failure_for(refusal, link.locator))
    return {"func_name": function_name}


def _batching(original: Callable[..., Any]) -> Callable[..., Any]:
    """Up to PyTorch 2.13, the original makes a batch only on groups of its own."""

    @functools.wraps(original)
    def batch_isend_irecv(p2p_op_list: list[Any]) -> Any:
        c10d._check_p2p_op_list(p2p_op_list)
        group = p2p_op_list[0].group or c10d._get_default_group()
        device_type = p2p_op_list[0].tensor.device.type
        if not isinstance(group, Group) or group.backends.library_on(device_type) == GLOO:
            return original(p2p_op_list)
        group._start_coalescing()
        try:
            for op in p2p_op_list:
                peer = {"group_dst" if op.op is dist.isend else "group_src": op.group_peer}
                op.op(op.tensor, group=group, tag=op.tag, **peer)
            work = group._end_coalescing()
        finally:
            group.discard_batch()
        # NCCL gives one for the batch, and the others one for each.
        is_nccl = group.backends.names.get(device_type, "nccl") == "nccl"
        return [work] * (1 if is_nccl else len(p2p_op_list))

    return batch_isend_irecv


def _hide_from_dynamo(dynamo: Any) -> None:
    """After a graph break at a call, torch.compile would try to trace our side of it."""
    for kind in (Group, Work, _store.Store):
        for name, method in list(vars(kind).items()):
            if inspect.isfunction(method) and hasattr(kind.__base__, name) and name[:2] != "__":
                setattr(kind, name, dynamo.disable(method))


class _InlineExecutor(Executor):
    def __init__(self, **_: Any) -> None:
        super().__init__()

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future = Future[Any]()
        try:
            future.set_result(task(*arguments, **named))
        # A CheckpointException is no Exception.
        except BaseException as error:
            future.set_exception(error)
        return future


def _save_inline(executors: Any) -> None:
    """On a thread, async_save's calls would fall among the program's in no fixed order."""
    executors.ThreadPoolExecutor = _InlineExecutor


def _mend_the_stages_greeting(stages: Any) -> None:
    """Stages swap tensors that they never read. They overlap, and in 2.9 differ in dtype."""

    @_hooks.around(stages._PipelineStageBase, "_get_init_p2p_neighbors_ops")
    def greet_with_sound_tensors(greet: Any, stage: Any) -> list[Any]:
        ops: list[Any] = greet(stage)
        for op in ops:
            op.tensor = torch.zeros(1, device=op.tensor.device)
        return ops


def _keep_alive_for_reducers() -> None:
    """DDP's reducer holds only the C++ half of the Work that Join gives it."""
    held: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    @_hooks.around(dist.Reducer, "_set_forward_pass_work_handle")
    def hold_and_hand_over(hand_over: Any, reducer: Any, work: Any, is_size_fixed: bool) -> None:
        held[reducer] = work
        hand_over(reducer, work, is_size_fixed)


def install(has_gpus: bool) -> None:
    if not has_gpus:
        # Two objects, since dynamo tells PyTorch's functions apart by identity.
        torch.cuda._lazy_init = _refuse_cuda
        torch.cuda.set_device = lambda device: _refuse_cuda() if device != -1 else None
    _scaling.install()
    _store.keep_alive_under_prefixes()
    _keep_alive_for_reducers()
    c10d._pickler = _objects.Pickler
    _hooks.after_import("torch._dynamo", _hide_from_dynamo)
    _hooks.after_import("torch.distributed.checkpoint._async_thread_executor", _save_inline)
    _hooks.after_import("torch.distributed.pipelining.stage", _mend_the_stages_greeting)
    _hooks.rebind(
        [
            (c10d._new_process_group_helper, Founder(c10d._new_process_group_helper)),
            (c10d._get_default_timeout, _default_timeout),
            (c10d._set_pg_timeout, _set_timeout),
            (c10d.batch_isend_irecv, _batching(c10d.batch_isend_irecv)),
            (sys.modules["torch.distributed.rendezvous"]._create_c10d_store, _job_store),
            (dist.TCPStore, _store.TCPStore),
            (dist.FileStore, _store.FileStore),
        ],
        home="torch.distributed",
    )
    vars(sys.modules["torch.distributed.c10d_logger"])["_get_msg_dict"] = _note_misuse
