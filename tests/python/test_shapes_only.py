"""Virtual GPUs that keep no values of large tensors."""

import json
import mmap
import os
import resource
import site
import sys
import time
import traceback
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from support import clean_run, command, execute, first_finding, line_at, write
from torch import nn
from torch.distributed.fsdp import fully_shard

import ranksim

GIB = 1 << 30
LARGE = 1 << 28


def on_gpus(body):
    def program():
        torch.cuda.set_device(dist.get_rank())
        torch.manual_seed(0)
        return body(dist.get_rank())

    return program


def run(body, ranks=2, **options):
    return ranksim.run(on_gpus(body), ranks, shapes_only=True, **options)


def reads_in(report, rank=0):
    """By the text of its line, what the rank has got there."""
    assert [(it.kind, it.severity) for it in report.findings] == [("made_up_value", "warning")]
    return {line_at(it): it.note for it in report.findings[0].sites if it.rank == rank}


def large(*shape, **options):
    return torch.ones(shape or LARGE, device="cuda", **options)


def test_large_tensors_count_on_the_gpu_and_take_none_of_the_machines_memory():
    def body(rank):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        square = large(1 << 15, 1 << 15)
        product = square @ square
        dist.all_reduce(product)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before

    report = clean_run(on_gpus(body), 2, shapes_only=True)
    assert report.gpu_peak_bytes == [8 * GIB] * 2 and max(report.results) < 200 << 10
    lacking = "corruption, divergence, non_finite, overflow, precision, batches, no_update"
    assert report.json["unchecked"] == lacking.split(", ")
    assert f"not checked, since large tensors had no values: {lacking}\n" in report.text
    assert "passed: 2 ranks on the emulator, with shapes only" in report.text


def test_a_gpu_still_runs_out_of_memory():
    program = on_gpus(lambda rank: [large() for _ in range(79 + 2 * rank)] and None)
    assert "out of memory" in first_finding(program, 2, "exception", [1], shapes_only=True).message


def test_small_tensors_and_objects_keep_their_true_values():
    def body(rank):
        count = torch.tensor([rank + 1.0]).cuda()
        dist.all_reduce(count)
        dist.all_reduce(count)
        tokens = torch.arange(1 << 16, device="cuda")
        dist.broadcast(tokens, 0)
        texts = [None, None]
        dist.all_gather_object(texts, "ab"[rank] * (rank + 1 << 20))
        reused = large().sum().reshape(1).fill_(7)
        return (
            count.item(),
            int((tokens % 2).sum()),
            [it[-1] * len(it) for it in texts],
            int(reused),
        )

    results = clean_run(on_gpus(body), 2, shapes_only=True).results
    assert results == [(6, 1 << 15, ["a" * (1 << 20), "b" * (2 << 20)], 7)] * 2


def test_each_line_that_reads_a_made_up_value_is_told_with_what_it_got():
    def body(rank):
        weights = large()
        loss = weights.mean() + 1
        loss.item()
        assert weights.isfinite().all()
        assert not weights.isnan().any()
        str(loss)
        torch.stack([loss, 2 * loss]).tolist()
        weights[:5000].cpu()
        weights[:5000].nonzero()
        torch.ones(1, device="cuda")[loss[None] > 0]
        weights[:3][torch.tensor([True, False, True]).cuda()]
        torch._assert_async(loss > 0)
        torch._assert_async(loss < 0, "high")
        weights[:5000].to_sparse()
        (loss * torch.ones(2, 2, device="cuda")).fill_diagonal_(0).tolist()

    assert reads_in(run(body)) == {
        "loss.item()": "read 2",
        "assert weights.isfinite().all()": "read True",
        "assert not weights.isnan().any()": "read False",
        "str(loss)": "printed a tensor",
        "torch.stack([loss, 2 * loss]).tolist()": "read [2, 4]",
        "weights[:5000].cpu()": "read [0, 0, 0, 0, ...]",
        "weights[:5000].nonzero()": "got the shape [0, 1] from nonzero",
        'torch.ones(1, device="cuda")[loss[None] > 0]': "got the shape [1] from index",
        "torch._assert_async(loss > 0)": "passed _assert_async",
        'torch._assert_async(loss < 0, "high")': "went past an error of _assert_async: high",
        "weights[:5000].to_sparse()": "got 0 as the number of entries from _to_sparse",
        '(loss * torch.ones(2, 2, device="cuda")).fill_diagonal_(0).tolist()': "read [0, 2, 2, 0]",
    }


@pytest.mark.parametrize("is_late", [False, True])
def test_a_value_that_another_rank_has_made_up_stays_made_up(is_late):
    def body(rank):
        summed = large().sum() if rank else torch.ones((), device="cuda")
        true, spread, sent = (torch.ones(1, device="cuda") for _ in range(3))
        dist.all_reduce(true)
        # The other rank's ops are then deferred, and its broadcast takes its input late.
        time.sleep(is_late and rank)
        dist.all_reduce(summed)
        doubled = summed * 2
        dist.all_reduce(true)
        pinned = doubled.to("cpu", non_blocking=True)
        dist.broadcast(spread if rank else doubled[None], 0)
        dist.recv(sent, 0) if rank else dist.send(doubled[None], 1)
        del doubled
        true.item()
        spread.item()
        sent.item()
        return float(pinned)

    report = run(body)
    copy = {'pinned = doubled.to("cpu", non_blocking=True)': "read 4"}
    assert reads_in(report, 0) == copy
    assert reads_in(report, 1) == copy | {"spread.item()": "read 4", "sent.item()": "read 4"}
    assert report.results == [4, 4]


def test_each_line_of_a_library_that_reads_is_told_by_itself():
    library = {}
    text = "def train(loss):\n    loss.item()\n    return 1 if loss > 0 else 2"
    exec(compile(text, os.path.join(site.getsitepackages()[0], "trainer.py"), "exec"), library)

    sites = run(lambda rank: library["train"](large().sum()), 1).findings[0].sites
    assert [(it.line, it.note) for it in sites] == [(2, "read 1"), (3, "read True")]


def test_an_error_that_made_up_values_bring_to_a_deferred_op_is_told():
    def body(rank):
        loss = large().sum()
        time.sleep(rank)
        dist.all_reduce(loss)
        torch._assert_async(loss < 0, "high")

    assert list(reads_in(run(body)).values()) == ["went past an error of _assert_async: high"]


def test_a_rank_that_gets_made_up_values_on_its_cpu_is_told():
    def body(rank):
        dist.all_reduce(large().sum() if rank else torch.ones(()))

    assert list(reads_in(run(body, init="gloo")).values()) == ["received them on the CPU"]


@pytest.mark.parametrize(
    "pick",
    [
        lambda index: nn.functional.embedding(index, large(5000, 8)),
        lambda index: nn.functional.cross_entropy(large(2, 5000), index),
        lambda index: nn.functional.cross_entropy(large(2, 5000), index.where(index > 0, -100)),
        lambda index: large(3, 5000).gather(-1, index[None]),
        lambda index: large(3, 5000)[:, index],
        lambda index: large(5000).index_put_((-1 - index.cpu(),), large(2)),
    ],
)
def test_a_true_index_must_lie_within_a_large_tensor(pick):
    def body(rank):
        pick(torch.tensor([0, 4999 + rank]).cuda())

    finding = first_finding(on_gpus(body), 2, "exception", [1], shapes_only=True)
    assert "IndexError" in finding.message and "with size 5000" in finding.message


def test_an_error_says_that_made_up_values_came_before_it():
    def body(rank):
        assert large().sum().item() == LARGE

    report = run(body)
    assert [it.kind for it in report.findings] == ["exception", "made_up_value"]
    assert "had read made-up values" in report.findings[0].message
    assert not run(lambda rank: large().sum().item(), strict=True).passed


def mismatched_sizes(rank):
    dist.all_reduce(large(LARGE if rank else 4))


def missing_wait(rank):
    gradient = large()
    dist.all_reduce(gradient, async_op=True)
    gradient.mul_(2)


def never_written_on_one_rank(rank):
    whole = large(2, LARGE)
    if rank:
        whole = torch.empty_like(whole)
        whole[1] = 1
    part = torch.empty(LARGE, device="cuda")
    dist.reduce_scatter_tensor(part, whole)
    part.sum().item()


def hang(rank):
    dist.all_reduce(large())
    time.sleep(3600 * rank)
    dist.all_reduce(large())


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (mismatched_sizes, "mismatch", f"{LARGE} elements"),
        (missing_wait, "stream_race", "aten::mul_"),
        (never_written_on_one_rank, "undefined_data", "rank 1: memory that was never written"),
        (hang, "late_rank", "rank 1"),
        (lambda _: large(99, 99) @ large(98, 99), "exception", "cannot be multiplied"),
        (lambda _: large(99, 99) @ large(99, 99).half(), "exception", "same dtype"),
    ],
)
def test_mistakes_with_large_tensors_are_found(body, kind, words):
    finding = run(body).findings[0]
    assert finding.kind == kind and words in finding.message
    if kind == "undefined_data":
        assert [it.rank for it in finding.sites if "used values" in it.note] == [0]


def train_under(wrap):
    def body(rank):
        layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
        stem = nn.Conv1d(32, 32, 3, padding=1), nn.BatchNorm1d(32)
        model = wrap(nn.Sequential(nn.Embedding(100, 64), *stem, layer).cuda())
        optimizer, scaler = (
            torch.optim.AdamW(model.parameters()),
            torch.amp.GradScaler(init_scale=2),
        )
        for _ in range(2):
            tokens = torch.randint(50 + 50 * rank, (4, 32)).cuda()
            scaler.scale(model(tokens).square().mean()).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
        steps = [int(it["step"]) for it in optimizer.state.values()]
        return steps, torch.cuda.memory_allocated(), torch.cuda.get_rng_state().tolist()

    return on_gpus(body)


@pytest.mark.parametrize("wrap", [nn.parallel.DistributedDataParallel, fully_shard])
def test_training_goes_as_it_does_with_values(wrap):
    full, bare = (ranksim.run(train_under(wrap), 2, shapes_only=it) for it in (False, True))
    assert full.passed and reads_in(bare) == {"scaler.step(optimizer)": "read 0"}
    assert bare.results == full.results
    # Attention with dropout lays its result out differently, which spares a copy.
    assert bare.gpu_peak_bytes == pytest.approx(full.gpu_peak_bytes, rel=0.03)


def test_the_flag_is_recorded_and_refused_where_it_would_mean_nothing():
    script = write(
        "job.py",
        """
        import torch
        torch.distributed.init_process_group("nccl")
        print(torch.ones(1 << 34, device="cuda").sum().item())
        """,
    )
    done = execute(script, "--ranks=1", "--shapes-only", "--record=run.json")
    assert done.report["passed"] and "job.py:3: rank 0: read 1\n" in done.stdout
    again = command("replay", "--json", "run.json", "--", sys.executable, script)
    assert json.loads(again.stdout)["replay"]["same_digest"]

    Path("steps.yaml").write_text("{ranks: 2, shapes_only: true, steps: [barrier]}")
    Path("expect.yaml").write_text("{expect: {finding: divergence}}")
    refusals = [command("run", "steps.yaml")] + [
        command("exec", "--ranks=2", "--shapes-only", flag, "--", sys.executable, script)
        for flag in ("--no-gpus", "--resuming", "--plans=2", "--scenario=expect.yaml")
    ]
    assert [(it.returncode, "shapes_only" in it.stderr) for it in refusals] == [(2, True)] * 5


has_immortals = pytest.mark.skipif(
    not (3, 12) <= sys.version_info < (3, 15), reason="ranksim makes no objects immortal there"
)


@has_immortals
def test_a_fork_that_is_prepared_copies_no_pages_to_look_at_objects():
    def faults_of_a_look(objects):
        if (child := os.fork()) == 0:
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in objects:
                pass
            os._exit(min((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) // 10, 255))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def program():
        from ranksim._gpu import _sharing

        objects = [str(number) for number in range(100_000)]
        before = faults_of_a_look(objects)
        _sharing.share_pages()
        return before, faults_of_a_look(objects)

    before, after = ranksim.run(program, 1, patience="5min").results[0]
    assert after < before / 10


def test_a_fork_that_is_prepared_puts_new_objects_on_few_pages():
    def program():
        from ranksim._gpu import _sharing

        kept = [bytes(300) for _ in range(100_000)]
        del kept[::50]
        _sharing.share_pages()
        return len({id(each) // mmap.PAGESIZE for each in [bytes(300) for _ in range(1000)]})

    assert ranksim.run(program, 1, patience="5min").results[0] < 200


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="ranksim leaves its allocator alone")
def test_a_fork_that_is_prepared_puts_large_objects_where_small_ones_were():
    def program():
        from ranksim._gpu import _sharing

        _sharing.share_pages()
        small = [bytes(300) for _ in range(100_000)]
        pages = {id(each) // mmap.PAGESIZE for each in small}
        small[:] = small[::500]
        return sum(id(it) // mmap.PAGESIZE in pages for it in [bytes(2000) for _ in range(10_000)])

    assert ranksim.run(program, 1, patience="5min").results[0] > 5000


def test_a_python_that_is_not_known_keeps_its_reference_counts():
    def program():
        from ranksim._gpu import _sharing

        sys.version_info = (3, 99)
        traceback.StackSummary.extract = staticmethod(lambda *_, **__: [])
        _sharing.share_pages()
        return sys.getrefcount(torch.Tensor)

    assert ranksim.run(program, 1, patience="5min").results[0] < 1 << 30


@has_immortals
def test_the_ranks_of_a_large_test_share_immortal_objects():
    report = ranksim.run(
        lambda: sys.getrefcount(torch.Tensor), 32, shapes_only=True, patience="5min"
    )
    assert report.passed and min(report.results) > 1 << 30


def test_a_backward_pass_starts_no_threads():
    def body(rank):
        before = os.listdir("/proc/self/task")
        large(requires_grad=True).sum().backward()
        return set(os.listdir("/proc/self/task")) - set(before)

    assert run(body).results == [set(), set()]


@has_immortals
def test_ranks_that_share_immortal_objects_end_in_good_order():
    script = write(
        "job.py",
        """
        import sys
        import torch
        from torch.distributed.tensor import ones

        mesh = torch.distributed.device_mesh.DeviceMesh("cuda", mesh=list(range(32)))
        if mesh.get_rank() == 5:
            ones(4, device_mesh=mesh) + 1
            raise KeyError(sys.getrefcount(torch.Tensor) > 1 << 30)
        """,
    )
    findings = execute(script, "--ranks=32", "--shapes-only").report["findings"]
    assert [(it["kind"], it["culprits"]) for it in findings] == [("exception", [5])]
    assert "True" in findings[0]["message"]
