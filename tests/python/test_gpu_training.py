"""PyTorch's kinds of parallel training, on virtual GPUs."""

import copy
import os

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoints
from support import clean_run
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import (
    CPUOffloadPolicy,
    FullyShardedDataParallel,
    MixedPrecisionPolicy,
    fully_shard,
)
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
from torch.distributed.pipelining import PipelineStage, Schedule1F1B, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

import ranksim
from ranksim import rank_test

pytestmark = pytest.mark.filterwarnings("error:\\n:UserWarning")


def start(seed=0):
    """This rank's number, a model and the whole job's batch, which are the same on all ranks."""
    torch.cuda.set_device(rank := int(os.environ["LOCAL_RANK"]))
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
    return rank, model.cuda(), torch.randn(8, 4, device="cuda")


def gradients_alone(model, batch):
    model = copy.deepcopy(model)
    model(batch).square().mean().backward()
    return [each.grad for each in model.parameters()]


@pytest.mark.parametrize(("dtype", "backend"), [(torch.float32, "gloo"), (torch.bfloat16, "nccl")])
@rank_test(ranks=2, init=False)
def test_sync_batch_norm_sees_the_whole_batch(dtype, backend):
    rank, model, batch = start()
    dist.init_process_group(backend)
    model.insert(1, nn.BatchNorm1d(8).cuda())
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model))
    wrapped = DistributedDataParallel(synced, device_ids=[rank])
    with torch.autocast("cuda", torch.bfloat16, enabled=dtype != torch.float32):
        model(batch).square().mean().backward()
        wrapped(batch.chunk(2)[rank]).square().mean().backward()
    ours, expected = (
        [*(each.grad for each in it.parameters()), *it.buffers()] for it in (synced, model)
    )
    torch.testing.assert_close(
        ours, expected, rtol=0, atol=1e-6 if dtype == torch.float32 else 0.02
    )


@rank_test(ranks=2)
def test_fsdp1():
    rank, model, batch = start()
    expected = [
        p - g for p, g in zip(model.parameters(), gradients_alone(model, batch), strict=True)
    ]
    sharded = FullyShardedDataParallel(model, device_id=rank, sync_module_states=True)
    sharded(batch.chunk(2)[rank]).square().mean().backward()
    torch.optim.SGD(sharded.parameters(), lr=1).step()
    torch.testing.assert_close(list(sharded.state_dict().values()), expected)


@rank_test(ranks=2, init="cpu:gloo,cuda:nccl")
def test_fsdp2_with_its_parameters_on_the_cpu():
    rank, model, batch = start()
    expected = gradients_alone(model, batch)
    policies = {
        "offload_policy": CPUOffloadPolicy(),
        "mp_policy": MixedPrecisionPolicy(torch.bfloat16),
    }
    fully_shard(model, **policies)(batch.chunk(2)[rank]).square().mean().backward()
    ours = [each.grad.to_local() for each in model.parameters()]
    torch.testing.assert_close(
        ours, [it.chunk(2)[rank].cpu() for it in expected], rtol=0, atol=0.01
    )


@rank_test(ranks=4, init=False)
def test_fsdp2_over_tensor_parallelism_with_a_checkpoint(tmp_path):
    rank, model, batch = start()
    dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("data", "tensor"))

    def spread(model):
        parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
        return fully_shard(model, mesh=mesh["data"]), torch.optim.AdamW(model.parameters())

    expected = gradients_alone(model, batch)
    model, optimizer = spread(model)
    model(batch.chunk(2)[rank // 2]).square().mean().backward()
    torch.testing.assert_close([each.grad.full_tensor() for each in model.parameters()], expected)
    optimizer.step()

    def state_of(*both):
        return dict(zip(("model", "optimizer"), get_state_dict(*both), strict=True))

    checkpoints.async_save(
        state_of(model, optimizer),
        checkpoint_id=tmp_path,
        process_group=dist.new_group(backend="gloo"),
    ).result()
    other = spread(start(seed=1)[1])
    checkpoints.load(state := state_of(*other), checkpoint_id=tmp_path)
    set_state_dict(*other, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    assert torch.equal(other[0][0].weight.full_tensor(), model[0].weight.full_tensor())
    assert other[1].state[other[0][0].weight]["step"] == 1


@pytest.mark.parametrize("schedule", [ScheduleGPipe, Schedule1F1B])
@rank_test(ranks=3)
def test_a_pipeline(schedule):
    rank, model, batch = start()
    model[1] = nn.Linear(8, 8).cuda()
    expected = gradients_alone(model, batch)[2 * rank : 2 * rank + 2]
    steps = schedule(PipelineStage(model[rank], rank, 3, batch.device), 4, loss_fn=nn.MSELoss())
    steps.step(*[batch][rank:], target=torch.zeros_like(batch) if rank == 2 else None)
    torch.testing.assert_close([each.grad for each in model[rank].parameters()], expected)


@rank_test(ranks=4, init=False)
def test_a_group_is_split():
    rank = start()[0]
    dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
    half = dist.split_group(split_ranks=[[0, 2], [1, 3]])
    dist.all_reduce(total := torch.tensor([rank], device="cuda"), group=half)
    assert total == 2 + 2 * (rank % 2)


def train_in_float16(kind, poison=1.0):
    rank, model, batch = start()
    if kind == "ddp":
        model, scaler = (
            DistributedDataParallel(model, [rank]),
            torch.amp.GradScaler(init_scale=2**22),
        )
    else:
        model, scaler = FullyShardedDataParallel(model), ShardedGradScaler(init_scale=2**22)
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=0.05), []
    for _ in range(12):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            losses.append(model(batch.chunk(2)[rank]).square().mean() * poison)
        scaler.scale(losses[-1]).backward()
        scaler.step(optimizer)
        scaler.update()
        dist.all_reduce(next(model.parameters()).grad.norm())
    return scaler.get_scale() < 2**22 and bool(losses[-1] < losses[0])


@pytest.mark.parametrize("kind", ["ddp", "fsdp1"])
def test_a_scalers_overflows_are_no_finding(kind):
    assert clean_run(lambda: train_in_float16(kind), 2).results == [True, True]


def test_a_scaler_does_not_excuse_a_loss_that_is_not_finite():
    report = ranksim.run(lambda: train_in_float16("ddp", poison=torch.nan), 2)
    assert [finding.kind for finding in report.findings] == ["non_finite"]


@rank_test(ranks=2)
def test_the_profiler_has_the_groups_events():
    rank, model, batch = start()
    model = DistributedDataParallel(model, [rank])
    kinds = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=kinds, record_shapes=True) as profile:
        model(batch).sum().backward()
        dist.broadcast(batch, 0)
    shapes = {event.name: event.input_shapes for event in profile.events()}
    assert shapes.keys() >= {"aten::addmm", "c10d::allreduce_", "nccl:all_reduce"}
    assert shapes["nccl:broadcast"] == [[8, 4]]
    assert "aten::addmm" in profile.key_averages().table(sort_by="cuda_time_total")
