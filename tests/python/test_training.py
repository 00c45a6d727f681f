"""Whole training scripts, beside torchrun with Gloo."""

import os
import re
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoints
from support import HERE, execute, write
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from ranksim import rank_test

pytestmark = pytest.mark.filterwarnings("error:\\n:UserWarning")


def torchrun(ranks, *words):
    launch = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", str(ranks)]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, *words],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": ""},
        check=True,
    )


@pytest.mark.parametrize(("ranks", "tolerance"), [(2, 0), (4, 1e-6)])
def test_the_parameters_are_gloos(ranks, tolerance):
    script = HERE / "scripts" / "train.py"
    torchrun(ranks, script, "gloo")
    for device, flags in (("cuda", []), ("cpu", ["--no-gpus"])):
        done = execute(script, "--ranks", ranks, *flags, arguments=[device])
        assert done.report["findings"] == []
        for rank in range(ranks):
            theirs, ours = torch.load(f"gloo-{rank}.pt"), torch.load(f"{device}-{rank}.pt")
            assert (theirs[0], ours[0]) == ("cpu", device) and len(ours[1]) == 4
            torch.testing.assert_close(ours[1], theirs[1], rtol=0, atol=tolerance)


def test_a_script_with_checkpoints_survives_a_crash():
    script = HERE / "scripts" / "resume.py"
    execute(script, "--ranks", 2, arguments=["calm.pt"])
    faults = "ranks: 2\nrestarts: 1\nfaults: [{crash: {rank: 1, during_call: 14}}]\n"
    done = execute(script, "--scenario", write("crash.yaml", faults), arguments=["crashed.pt"])

    assert done.returncode == 0 and done.report["findings"] == []
    assert [(it["kind"], it["culprits"]) for it in done.report["restarts"]] == [("rank_lost", [1])]
    assert re.search(r"rank 1 resumes at step [1-8]\n", done.stdout)
    calm, crashed = torch.load("calm.pt"), torch.load("crashed.pt")
    assert crashed["step"] == 10
    torch.testing.assert_close(crashed["model"], calm["model"], rtol=0, atol=0)


@rank_test(ranks=2)
def test_ddp_with_hooks_unused_parameters_and_uneven_inputs():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.used, self.unused = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)

        def forward(self, inputs):
            return self.used(inputs)

    model = DistributedDataParallel(Model(), find_unused_parameters=True)
    model.register_comm_hook(None, fp16_compress_hook)
    model(torch.tensor([1.0 + 2 * dist.get_rank()])).backward()
    assert model.module.used.weight.grad == 2

    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    for counts_all, last_gradient in ((True, 0.5), (False, 1)):
        with model.join(divide_by_initial_world_size=counts_all):
            for _ in range(1 + dist.get_rank()):
                model.zero_grad()
                model(torch.ones(1)).backward()
        assert dist.get_rank() == 0 or model.module.bias.grad == last_gradient


@rank_test(ranks=4)
def test_hybrid_fsdp2_in_bfloat16_with_a_distributed_checkpoint(tmp_path):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicas", "shards"))

    def sharded(seed):
        torch.manual_seed(seed)
        policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
        return fully_shard(torch.nn.Linear(3, 5), mesh=mesh, mp_policy=policy)

    model, other = sharded(0), sharded(1)
    model(torch.full((3,), float(dist.get_rank()))).sum().backward()
    assert torch.equal(model.weight.grad.full_tensor(), torch.full((5, 3), 1.5))

    checkpoints.save(model.state_dict(), checkpoint_id=tmp_path)
    checkpoints.load(other.state_dict(), checkpoint_id=tmp_path)
    assert torch.equal(other.weight.full_tensor(), model.weight.full_tensor())


@rank_test(ranks=2)
def test_compiled_code_makes_calls():
    model = torch.compile(DistributedDataParallel(torch.nn.Linear(1, 1)), backend="eager")

    @torch.compile(backend="eager")
    def step(inputs):
        dist.broadcast(inputs, src=1)
        model(inputs + dist.get_rank()).backward()

    for _ in range(3):
        model.zero_grad()
        step(torch.tensor([float(dist.get_rank())]))
    assert model.module.weight.grad == 1.5


@rank_test(ranks=2, seeds=2)
def test_a_checkpoint_is_saved_beside_training():
    model = DistributedDataParallel(torch.nn.Linear(2, 1))
    folder, group = os.environ["RANKSIM_RUN_DIR"], dist.new_group(backend="gloo")
    saving = checkpoints.async_save(model.state_dict(), checkpoint_id=folder, process_group=group)
    for _ in range(20):
        model(torch.ones(2)).backward()
    assert "module.weight" in saving.result().state_dict_metadata
