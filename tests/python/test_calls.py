"""Every call of torch.distributed, and what NCCL refuses."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from support import clean_run, first_finding, lines_of
from torch.distributed.algorithms.join import Join
from torch.distributed.optim import ZeroRedundancyOptimizer

from ranksim import rank_test

RANKS = 3
Op = dist.ReduceOp
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def values_of(rank, count=2 * RANKS, dtype=torch.float32):
    return (torch.arange(count) + 10 * rank + 1).to(dtype)


def everyones(**options):
    return [values_of(rank, **options) for rank in range(RANKS)]


def finish(work, async_op):
    assert (work is not None) == async_op
    if async_op:
        assert work.wait()


@pytest.mark.parametrize("async_op", [False, True])
@rank_test(ranks=RANKS)
def test_collectives(async_op):
    rank, total = dist.get_rank(), sum(everyones())

    def call(function, *arguments, **named):
        finish(function(*arguments, **named, async_op=async_op), async_op)

    call(dist.all_reduce, mine := values_of(rank))
    assert torch.equal(mine, total)
    call(dist.reduce, mine := values_of(rank), dst=1)
    assert torch.equal(mine, total if rank == 1 else values_of(rank))
    call(dist.broadcast, mine := values_of(rank), src=2)
    assert torch.equal(mine, values_of(2))

    call(dist.all_gather, parts := [torch.zeros(6) for _ in range(RANKS)], values_of(rank))
    assert torch.equal(torch.cat(parts), torch.cat(everyones()))
    call(dist.all_gather_into_tensor, whole := torch.zeros(RANKS, 6), values_of(rank))
    assert torch.equal(whole, torch.stack(everyones()))
    call(dist.reduce_scatter, part := torch.zeros(2), list(values_of(rank).chunk(RANKS)))
    assert torch.equal(part, total.chunk(RANKS)[rank])
    call(dist.reduce_scatter_tensor, part := torch.zeros(2), values_of(rank))
    assert torch.equal(part, total.chunk(RANKS)[rank])

    parts = [torch.zeros(6) for _ in range(RANKS)] if rank == 1 else None
    call(dist.gather, values_of(rank), parts, dst=1)
    assert parts is None or torch.equal(torch.cat(parts), torch.cat(everyones()))
    call(dist.scatter, mine := torch.zeros(6), everyones() if rank == 2 else None, src=2)
    assert torch.equal(mine, values_of(rank))

    expected = torch.cat([each.chunk(RANKS)[rank] for each in everyones()])
    call(dist.all_to_all_single, mine := torch.zeros(6), values_of(rank))
    assert torch.equal(mine, expected)
    parts = [torch.zeros(2) for _ in range(RANKS)]
    call(dist.all_to_all, parts, list(values_of(rank).chunk(RANKS)))
    assert torch.equal(torch.cat(parts), expected)
    call(dist.barrier)


@rank_test(ranks=RANKS)
def test_reductions():
    stacked = torch.stack(everyones())
    for op, expected in [
        (Op.PRODUCT, stacked.prod(0)),
        (Op.MIN, stacked.amin(0)),
        (Op.MAX, stacked.amax(0)),
        (Op.AVG, stacked.mean(0)),
        (dist._make_nccl_premul_sum(0.5), stacked.sum(0) / 2),
    ]:
        dist.all_reduce(mine := values_of(dist.get_rank()), op)
        torch.testing.assert_close(mine, expected)


@rank_test(ranks=RANKS)
def test_dtypes():
    rank = dist.get_rank()
    floats = [torch.float16, torch.bfloat16, torch.float64, torch.complex64]
    for dtype in [torch.int8, torch.uint8, torch.int32, torch.int64, *floats]:
        dist.all_reduce(mine := values_of(rank, dtype=dtype))
        assert torch.equal(mine, sum(everyones(dtype=dtype))), dtype
    dist.all_reduce(flags := torch.tensor([rank == 1, False]))
    assert flags.tolist() == [True, False]
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz):
        dist.broadcast(mine := values_of(rank, dtype=dtype), src=0)
        assert torch.equal(mine.float(), values_of(0, dtype=dtype).float()), dtype


@rank_test(ranks=RANKS)
def test_uneven_and_empty_parts():
    rank = dist.get_rank()
    parts = [torch.zeros(each, 2) for each in range(RANKS)]
    dist.all_gather(parts, torch.full((rank, 2), float(rank)))
    assert torch.cat(parts)[:, 0].tolist() == [1, 2, 2]

    # Each sends `peer` rows to its peer.
    received = torch.zeros(RANKS * rank, 4)
    dist.all_to_all_single(received, torch.full((3, 4), float(rank)), [rank] * RANKS, [0, 1, 2])
    assert received[:, 0].tolist() == [peer for peer in range(RANKS) for _ in range(rank)]


@rank_test(ranks=RANKS)
def test_views_and_strides():
    rank = dist.get_rank()
    whole = torch.zeros(RANKS, 2)
    whole[rank] = rank + 1
    dist.all_gather_into_tensor(whole, whole[rank])
    assert whole.tolist() == [[1, 1], [2, 2], [3, 3]]
    dist.all_reduce(whole[1])
    assert whole.tolist() == [[1, 1], [6, 6], [3, 3]]

    columns = torch.zeros(6, RANKS)
    dist.all_gather(list(columns.unbind(1)), values_of(rank))
    assert torch.equal(columns, torch.stack(everyones(), 1))

    image = values_of(rank, 24).reshape(1, 2, 3, 4).to(memory_format=torch.channels_last)
    dist.all_reduce(image)
    assert torch.equal(image.flatten(), sum(everyones(count=24)))
    dist.all_reduce(parameter := torch.nn.Parameter(torch.tensor(1.0)))
    assert parameter.item() == RANKS


@rank_test(ranks=2)
def test_a_tensor_larger_than_any_socket_buffer():
    dist.all_reduce(large := torch.arange(3_000_000, dtype=torch.int32))
    assert torch.equal(large, 2 * torch.arange(3_000_000, dtype=torch.int32))


def test_meta_tensors_take_time_and_no_memory():
    report = clean_run(lambda: dist.all_reduce(torch.empty(10**11, device="meta")), 2)
    assert 1 <= report.virtual_time < 2  # 400 GB each way, at 400 GB/s.


def test_the_arithmetic_is_the_emulators():
    def average():
        dist.all_reduce(mine := torch.tensor([40000.0], dtype=torch.float16), Op.AVG)
        return mine.item()

    assert clean_run(average, 2, numerics="nccl").results == [40000, 40000]
    first_finding(average, 2, "overflow", [], numerics="hccl")


@rank_test(ranks=RANKS)
def test_objects():
    rank = dist.get_rank()
    mine = {"text": "x" * 50 * rank}
    dist.all_gather_object(gathered := [None] * RANKS, mine)
    assert [len(each["text"]) for each in gathered] == [0, 50, 100]
    dist.gather_object(mine, at_root := [None] * RANKS if rank == 0 else None)
    assert at_root in (None, gathered)
    dist.broadcast_object_list(shared := [rank, mine], src=2)
    assert shared == [2, gathered[2]]
    dist.scatter_object_list(received := [None], gathered if rank == 0 else None)
    assert received == [mine]
    if rank == 1:
        dist.send_object_list([mine], dst=2)
    elif rank == 2:
        dist.recv_object_list(received, src=1)
        assert received == [gathered[1]]


@rank_test(ranks=RANKS)
def test_coalesced_and_functional_calls():
    rank, world = dist.get_rank(), dist.group.WORLD
    first, second = values_of(rank), values_of(rank, 2)
    with dist._coalescing_manager():
        dist.all_reduce(first)
        dist.all_reduce(second)
    assert torch.equal(first, sum(everyones())) and torch.equal(second, first[:2])

    assert torch.equal(functional.all_reduce(values_of(rank), "sum", world), first)
    gathered = functional.all_gather_tensor(values_of(rank), 0, world)
    # A result that nothing has waited for yet.
    dist.all_reduce(gathered, Op.MAX)
    assert torch.equal(gathered, torch.cat(everyones()))
    part = functional.reduce_scatter_tensor(values_of(rank), "sum", 0, world)
    assert torch.equal(part, first.chunk(RANKS)[rank])


@rank_test(ranks=2)
def test_work_and_futures():
    # The first call would block for the late rank.
    dist.barrier()
    time.sleep(dist.get_rank())
    mine = torch.ones(2)
    work = dist.all_reduce(mine, async_op=True)
    polls = 0
    while not work.is_completed():
        polls += 1
    assert mine.tolist() == [2, 2] and work.is_success()
    assert polls > 10 or dist.get_rank() == 1

    future = dist.all_reduce(mine, async_op=True).get_future()
    assert future.then(lambda done: done.value()[0] + 1).wait().tolist() == [5, 5]


@rank_test(ranks=2)
def test_calls_in_flight_on_one_tensor_run_in_order():
    mine = torch.ones(4)
    works = [dist.all_reduce(part, async_op=True) for part in (mine, mine[:2], mine[1:])]
    time.sleep(1)
    works.append(dist.all_reduce(mine[3:], async_op=True))
    # As on a stream, the last is done only when all are.
    works[-1].wait()
    assert mine.tolist() == [4, 8, 4, 8]


@rank_test(ranks=RANKS, checks={"drop": ["group_order"]})
def test_sends_and_receives():
    rank = dist.get_rank()
    right, left = (rank + 1) % RANKS, (rank - 1) % RANKS
    received = torch.zeros(6)
    # The first transfer of each pair blocks, so the pairs take turns.
    for peer in sorted([right, left], key=lambda each: min(each, rank) + 10 * abs(each - rank)):
        dist.send(values_of(0), peer) if peer == right else dist.recv(received, peer)
    # Each pair has its own queue, so no send holds up a receive from a third rank.
    for work in [dist.isend(values_of(rank), right), dist.irecv(received, left)]:
        work.wait()
    assert torch.equal(received, values_of(left))

    if rank == 0:
        dist.send(values_of(7), dst=2)
    elif rank == 2:
        assert dist.recv(received, src=0) == 0
        assert torch.equal(received, values_of(7))


def swap(is_batched):
    peer, received = 1 - dist.get_rank(), torch.zeros(6)
    orders = [(dist.isend, values_of(dist.get_rank())), (dist.irecv, received)]
    if is_batched:
        works = dist.batch_isend_irecv([dist.P2POp(op, tensor, peer) for op, tensor in orders])
    else:
        works = [op(tensor, peer) for op, tensor in orders]
    for work in works:
        work.wait()
    assert torch.equal(received, values_of(peer))


def test_a_swap_needs_a_batch():
    clean_run(lambda: swap(True), 2)
    finding = first_finding(lambda: swap(False), 2, "deadlock", [0, 1])
    assert "pair 0:1" in finding.message and "batch_isend_irecv" in finding.help


def test_a_send_does_not_hold_up_a_collective():
    def program():
        dist.recv(torch.zeros(1), 0) if dist.get_rank() else dist.send(torch.ones(1), 1)
        work = dist.isend(torch.ones(1), 1) if dist.get_rank() == 0 else None
        dist.barrier()
        work.wait() if work else dist.recv(torch.zeros(1), 0)

    clean_run(program, 2, checks={"drop": ["group_order"]})
    first_finding(program, 2, "group_order", [0, 1])


def test_a_timeout_given_to_wait_counts():
    def program():
        dist.barrier()
        time.sleep(100 * dist.get_rank())
        dist.barrier(async_op=True).wait(timedelta(seconds=7))

    finding = first_finding(program, 2, "late_rank", [1])
    assert "7 s" in finding.message


def test_a_write_to_a_tensor_in_flight_is_found():
    def program():
        array = (bucket := torch.ones(4)).numpy()
        work = dist.all_reduce(bucket, async_op=True)
        if dist.get_rank() == 1:
            array[2] = 5
        work.wait()

    assert "work.wait()" in lines_of(first_finding(program, 2, "buffer_race", [1]), 1)


def test_a_call_that_nobody_can_wait_for_is_found():
    def program():
        dist.all_reduce(torch.ones(1), async_op=True)
        dist.barrier()

    assert "without ever waiting" in first_finding(program, 2, "buffer_race", [0, 1]).message


def test_a_call_that_pytorch_drops_is_not_the_programs_fault():
    def program():
        model = torch.nn.Linear(1, 1)
        zero = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=1)
        with Join([zero]):
            model(torch.ones(1)).backward()
            zero.step()

    clean_run(program, 2)


def test_a_send_left_behind_is_finished_at_exit():
    def program(is_received):
        dist.recv(torch.zeros(1), 0) if dist.get_rank() else dist.send(torch.ones(1), 1)
        if dist.get_rank() == 0:
            dist.isend(torch.ones(1), 1)
        elif is_received:
            time.sleep(5)
            dist.recv(torch.zeros(1), 0)

    clean_run(lambda: program(True), 2)
    finding = first_finding(lambda: program(False), 2, "unmatched_call", [0, 1])
    assert "rank 0 waits in send to rank 1" in finding.message


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


def reduce_mixed_dtypes():
    with dist._coalescing_manager():
        dist.all_reduce(torch.ones(1))
        dist.all_reduce(torch.ones(1).half())


@rank_test(ranks=2)
def test_coalesced_all_gathers_may_mix_dtypes():
    wholes = [torch.zeros(2), torch.zeros(2).half()]
    with dist._coalescing_manager():
        for whole in wholes:
            dist.all_gather_into_tensor(whole, whole.new_full([1], dist.get_rank()))
    assert [whole.tolist() for whole in wholes] == [[0, 1], [0, 1]]


REFUSALS = {
    "no ReduceOp.BAND": lambda: dist.all_reduce(torch.ones(1, dtype=torch.int32), Op.BAND),
    "cannot reduce tensors of int16": lambda: dist.all_reduce(torch.ones(1, dtype=torch.int16)),
    "cannot carry tensors of int16": lambda: dist.broadcast(torch.ones(1, dtype=torch.int16), 0),
    "cannot reduce tensors of float8_e4m3fnuz": lambda: dist.all_reduce(
        torch.ones(1).to(torch.float8_e4m3fnuz)
    ),
    "avg expects a dtype of numbers": lambda: dist.all_reduce(torch.tensor([True]), Op.AVG),
    "takes contiguous tensors": lambda: dist.all_reduce(torch.ones(2, 3).t()),
    "takes dense tensors": lambda: dist.all_reduce(torch.ones(2).to_sparse()),
    "any source": lambda: dist.recv(torch.ones(1)),
    "storage has been freed": lambda: dist.all_reduce(freed()),
    "expected an output of 4 elements": lambda: dist.all_gather_into_tensor(
        torch.ones(3), torch.ones(2)
    ),
    "has no in-place form": lambda: dist.all_to_all_single(both := torch.ones(2), both),
    "complex tensors have no max": lambda: dist.reduce(torch.ones(1) * 1j, 0, Op.MAX),
    "complex tensors have no product": lambda: dist.reduce(torch.ones(1) * 1j, 0, Op.PRODUCT),
    "reduce_scatter: NCCL cannot scatter complex": lambda: dist.reduce_scatter(
        torch.ones(1) * 1j, [torch.ones(1) * 1j] * 2
    ),
    "cannot scatter complex tensors": lambda: dist.reduce_scatter_tensor(
        torch.ones(1) * 1j, torch.ones(2) * 1j
    ),
    "cannot carry tensors of float8_e8m0fnu": lambda: dist.broadcast(
        torch.ones(1, dtype=torch.uint8).view(torch.float8_e8m0fnu), 0
    ),
    "cannot carry tensors of float4_e2m1fn_x2": lambda: dist.all_gather_into_tensor(
        *(torch.ones(size, dtype=torch.uint8).view(torch.float4_e2m1fn_x2) for size in (2, 1))
    ),
    "takes tensors of one dtype": reduce_mixed_dtypes,
    "NCCL takes tensors of one dtype": lambda: torch.ops._c10d_functional.all_reduce_coalesced(
        [torch.ones(1), torch.ones(1).half()], "sum", dist.group.WORLD.group_name
    ),
    "on one device": lambda: dist.all_gather_into_tensor(torch.ones(2).cuda(), torch.ones(1)),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals(cause):
    finding = first_finding(REFUSALS[cause], 2, "usage", [0, 1])
    assert cause in finding.message
    assert finding.sites[0].file == __file__


def test_a_group_is_usable_after_a_refusal():
    def program():
        with pytest.raises(ValueError, match="BXOR"):
            dist.all_reduce(torch.ones(1, dtype=torch.int32), Op.BXOR)
        dist.all_reduce(mine := torch.ones(1))
        assert mine == 2

    assert first_finding(program, 2, "usage", [0, 1]).severity == "warning"


@rank_test(ranks=2, seeds=1)
def test_objects_may_hold_what_differs_from_run_to_run():
    dist.broadcast_object_list([uuid.uuid4().hex])
    mine = [values_of(0)[1::2], torch.ones(0), values_of(0, dtype=torch.float8_e5m2)]
    dist.all_gather_object(gathered := [None, None], mine)
    for sent, received in zip(mine, gathered[1], strict=True):
        assert received.dtype == sent.dtype and torch.equal(received.float(), sent.float())


@rank_test(ranks=2)
def test_a_list_keeps_the_order_of_indices():
    plain = values_of(0, 12).reshape(1, 3, 2, 2)
    channels_last = plain.to(memory_format=torch.channels_last)
    for sent, like in ((plain, channels_last), (channels_last, plain)):
        dist.all_gather(parts := [torch.zeros_like(like) for _ in range(2)], sent)
        assert torch.equal(parts[0], plain) and torch.equal(parts[1], plain)


@rank_test(ranks=2)
def test_a_second_threads_call_brings_a_warning():
    with pytest.warns(RuntimeWarning, match="second thread"), ThreadPoolExecutor() as pool:
        pool.submit(dist.barrier).result()


def test_a_storage_that_is_freed_inside_a_batch_is_refused():
    def program():
        group, tensor = dist.group.WORLD, torch.ones(64)
        group._start_coalescing()
        dist.broadcast(tensor, 0, async_op=True)
        tensor.untyped_storage().resize_(0)
        group._end_coalescing()

    assert "its storage has been freed" in first_finding(program, 2, "usage", [0, 1]).message


@rank_test(ranks=2)
def test_calls_in_flight_on_overlapping_views_work_in_order():
    whole = torch.ones(6)
    works = [dist.all_reduce(view, async_op=True) for view in (whole[:4], whole[2:], whole[3:4])]
    works[-1].wait()
    assert whole.tolist() == [2, 2, 4, 8, 2, 2]


@rank_test(ranks=2)
def test_tensors_of_many_sizes_share_the_emulators_memory():
    tensors = [torch.full((size,), 1.0 + size % 7) for size in (1, 300_000, 17, 9_000_000, 0, 17)]
    for _ in range(2):
        for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()
    assert all(tensor.eq(4 + len(tensor) % 7 * 4).all() for tensor in tensors)
