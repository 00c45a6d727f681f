"""What a rank learns of its virtual GPUs, and the mistakes that ranks make with them."""

import json
import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from support import clean_run, command, execute, first_finding, lines_of, write

import ranksim
from ranksim import rank_test

MIB = 1 << 20


def own_gpu():
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))


def megabytes(count, device="cuda"):
    return torch.empty(count * MIB, dtype=torch.uint8, device=device)


def test_each_host_has_a_gpu_for_each_of_its_ranks():
    def program():
        own_gpu()
        dist.all_reduce(total := torch.ones(1, device="cuda"))
        return torch.cuda.device_count(), str(total.device), total.item()

    results = clean_run(program, 3, cluster={"ranks_per_host": 2}).results
    assert results == [(2, "cuda:0", 3), (2, "cuda:1", 3), (1, "cuda:0", 3)]


@rank_test(ranks=2)
def test_queries():
    assert torch.cuda.is_available() and dist.is_nccl_available() and torch.version.cuda
    assert torch.cuda.is_bf16_supported() and torch.cuda.get_device_capability() == (9, 0)
    assert torch.cuda.nccl.version() >= (2, 27) and torch.backends.cudnn.version() > 90000
    assert torch.cuda.get_device_properties(1).total_memory == 80 << 30
    assert torch.accelerator.current_accelerator().type == "cuda"
    torch.accelerator.set_device_index(1)
    assert torch.cuda.current_device() == torch.accelerator.current_device_index() == 1
    with torch.cuda.device(0):
        assert torch.ones(1).cuda().device.index == 0
    assert torch.ones(1).cuda().device.index == 1
    with torch.backends.cudnn.flags(deterministic=True):
        assert torch.backends.cudnn.deterministic
    with torch.cuda.nvtx.range("outer"):
        assert torch.cuda.nvtx.range_push("inner") == torch.cuda.nvtx.range_pop() == 1


@rank_test(ranks=1)
def test_streams_and_events():
    side, default = torch.cuda.Stream(), torch.cuda.current_stream()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    side.wait_stream(default)
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != default
        assert torch.accelerator.current_stream().stream_id == side.stream_id
        values = torch.ones(2, device="cuda") * 2
        time.sleep(1.5)
        end.record()
    values.record_stream(default)
    default.wait_event(end)
    end.synchronize()
    assert torch.cuda.current_stream() == default and end.query() and values.sum() == 4
    assert start.elapsed_time(end) == pytest.approx(1500, abs=1)
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(side.record_event())


@rank_test(ranks=2)
def test_synchronising_a_gpu_waits_for_its_calls():
    own_gpu()
    dist.all_reduce(total := torch.ones(1, device="cuda"), async_op=True)
    torch.cuda.synchronize()
    assert total == 2


@rank_test(ranks=2)
def test_memory_figures():
    own_gpu()
    kept, _ = megabytes(3), megabytes(1).numel()
    assert torch.cuda.memory_allocated() == torch.accelerator.memory_allocated() == 3 * MIB
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_reserved() == 4 * MIB
    assert torch.cuda.memory_allocated(1 - dist.get_rank()) == 0
    assert torch.cuda.mem_get_info() == ((80 << 30) - 4 * MIB, 80 << 30)
    assert "3072 KiB" in torch.cuda.memory_summary()
    kept.untyped_storage().resize_(1)
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.empty_cache()
    assert torch.cuda.max_memory_allocated() == 512 and torch.cuda.memory_reserved() == 2 * MIB


def test_the_report_has_each_ranks_peak():
    def program():
        own_gpu()
        megabytes(3 * dist.get_rank())
        torch.cuda.reset_peak_memory_stats()

    report = clean_run(program, 3)
    assert report.gpu_peak_bytes == report.json["gpu_peak_bytes"] == [0, 3 * MIB, 6 * MIB]
    assert "peak GPU memory" in report.text and "6 MiB" in report.text
    assert "GPU" not in clean_run(dist.barrier, 2).text


def test_a_gpu_runs_out_of_memory():
    def program():
        own_gpu()
        with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate 4096.00 GiB"):
            torch.ones(1 << 40, device="cuda")
        kept = megabytes(3 + 2 * dist.get_rank())
        return (kept + 1).numel()

    finding = first_finding(program, 2, "exception", [1], cluster={"gpu_memory": "8MiB"})
    assert "OutOfMemoryError: CUDA out of memory. Tried to allocate 5.00 MiB" in finding.message
    assert lines_of(finding, 1) == ["return (kept + 1).numel()"]


def test_what_ranks_load_onto_one_gpu_adds_up():
    def program():
        own_gpu()
        loaded = megabytes(3, "cuda:0")
        dist.barrier()
        return loaded.numel() + megabytes(3).numel()

    finding = first_finding(program, 2, "exception", [0], cluster={"gpu_memory": "8MiB"})
    assert "other ranks have 3.00 MiB" in finding.message


def reduce_on_the_current_gpu():
    dist.all_reduce(torch.ones(1, device="cuda"))


def test_two_ranks_of_a_group_on_one_gpu():
    finding = first_finding(reduce_on_the_current_gpu, 2, "shared_gpu", [])
    assert "ranks 0-1 of world are on GPU 0 of host 0" in finding.message
    assert lines_of(finding, 1) == ['dist.all_reduce(torch.ones(1, device="cuda"))']
    clean_run(reduce_on_the_current_gpu, 2, init="gloo")
    clean_run(reduce_on_the_current_gpu, 2, cluster={"ranks_per_host": 1})


def test_a_rank_may_pick_its_gpu_by_visibility():
    def program():
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["LOCAL_RANK"]
        reduce_on_the_current_gpu()
        # CUDA has read it by now.
        os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
        return torch.cuda.device_count()

    assert clean_run(program, 2).results == [1, 1]


@pytest.mark.parametrize(("listed", "count"), [("2,0", 2), ("", 0), ("1,7,0", 1), ("1,1", 0)])
@rank_test(ranks=3)
def test_visible_devices_are_read_as_cuda_reads_them(listed, count):
    os.environ["CUDA_VISIBLE_DEVICES"] = listed
    assert torch.cuda.device_count() == count and torch.cuda.is_available() == (count > 0)


@pytest.mark.parametrize("touch", [own_gpu, lambda: torch.ones(1).cuda()])
def test_nccl_refuses_a_cpu_tensor_once_a_gpu_is_in_use(touch):
    def program():
        touch()
        dist.all_reduce(torch.zeros(1))

    finding = first_finding(program, 2, "usage", [0, 1])
    assert "No backend type associated with device type cpu" in finding.message
    assert lines_of(finding, 0) == ["dist.all_reduce(torch.zeros(1))"]


def test_what_nccl_took_from_the_cpu_counts_once_any_rank_uses_a_gpu():
    def program(call, users):
        assert torch.cuda.is_available()
        dist.barrier()
        call()
        if dist.get_rank() in users:
            own_gpu()

    def objects():
        dist.broadcast_object_list([1])

    def tensors():
        dist.all_reduce(torch.ones(1))

    for call, kind, culprits in ((objects, "shared_gpu", []), (tensors, "usage", [0, 1])):
        clean_run(partial(program, call, []), 2)
        finding = first_finding(partial(program, call, [1]), 2, kind, culprits)
        assert lines_of(finding, 0)[0].startswith(("dist.broadcast_object", "dist.all_reduce"))
    clean_run(partial(program, objects, [0, 1]), 2, cluster={"ranks_per_host": 1})


def test_a_group_keeps_to_the_gpu_that_it_is_bound_to():
    def program():
        rank = int(os.environ["RANK"])
        dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
        dist.all_reduce(torch.ones(1, device=1 - rank))

    assert "constrained to" in first_finding(program, 2, "usage", [0, 1], init=False).message


@pytest.mark.parametrize("use", [own_gpu, lambda: torch.ones(1).cuda()])
def test_a_run_without_gpus(use):
    def program():
        assert not torch.cuda.is_available()
        use()

    assert "this run has no GPUs" in first_finding(program, 2, "usage", [0, 1], gpus=False).message


COUNT = "import torch; print('GPUs:', torch.cuda.device_count())"


@pytest.mark.parametrize(("listed", "count"), [("1", 1), ("GPU-8932f937", 2)])
def test_the_commands_visible_devices_count_only_if_they_are_ours(listed, count):
    script = write("count.py", COUNT + "; torch.distributed.init_process_group('gloo')")
    done = execute(script, "--ranks", 2, env={"CUDA_VISIBLE_DEVICES": listed})
    assert f"GPUs: {count}" in done.stdout and ("ignoring" in done.stderr) == (count == 2)


def test_without_a_compiler_it_says_what_to_do(monkeypatch):
    script, bare = (
        write("count.py", COUNT),
        {"RANKSIM_CACHE": "cache", "PATH": "nowhere", "CXX": ""},
    )
    done = command("exec", "--ranks", 2, "--", sys.executable, script, env=bare)
    assert done.returncode == 3 and done.stdout == ""
    assert done.stderr.count("apt install g++") == done.stderr.count("--no-gpus") == 1
    assert "GPUs: 0\npassed" in execute(script, "--ranks", 1, "--no-gpus", env=bare).stdout

    monkeypatch.setenv("RANKSIM_CACHE", "cache")
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(RuntimeError, match="false could not compile .* gpus=False"):
        ranksim.run(print, 1)


def test_the_backend_is_compiled_from_none_of_the_users_files(monkeypatch):
    write("kernels.cpp", "#error This is the user's.")
    monkeypatch.setenv("RANKSIM_CACHE", "cache")
    # Listing the included files is much quicker than compiling them.
    monkeypatch.setenv("CXX", "c++ -MM")
    assert "native/kernels.cpp" in ranksim._gpu.library_path().read_text()


def test_the_backend_is_compiled_once_and_patiently():
    # It stands for a compiler that takes longer than the ranks' patience allows for imports.
    compiled = ranksim._gpu.library_path()
    compiler = write(
        "slow.sh",
        f"""
        echo >>calls
        sleep 28
        for last; do :; done
        {shutil.which("cp")} '{compiled}' "$last"
        """,
    )
    script = write("count.py", COUNT + "; torch.distributed.init_process_group('nccl')")
    variables = {"RANKSIM_CACHE": "cache", "CXX": f"sh {compiler}"}
    first = execute(script, "--ranks", 2, "--patience", "6s", env=variables)
    second = execute(script, "--ranks", 2, env=variables)
    assert first.returncode == 0 and first.report["digest"] == second.report["digest"]
    assert first.stderr.count("compiling virtual GPUs") == 1 and "compiling" not in second.stderr
    assert Path("calls").read_text() == "\n"


def test_a_recording_of_format_1_replays_with_its_finding():
    stored = Path(__file__).parent.parent / "replay" / "v1"
    shutil.copy(stored / "gloo_on_the_cpu.py", ".")
    words = ["--json", "--", sys.executable, "gloo_on_the_cpu.py"]
    done = command("replay", stored / "gloo_on_the_cpu.ranksim", *words)
    assert json.loads(done.stdout)["replay"]["same_finding"], done.stderr
    assert not json.loads(done.stdout)["replay"]["same_engine"]
