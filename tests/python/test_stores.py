"""Stores, which are the emulator's, and time, which is virtual."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from time import sleep
from unittest import mock

import pytest
import torch.distributed as dist
from support import clean_run, first_finding, lines_of
from torch.distributed import TCPStore

import ranksim
from ranksim import rank_test


def job_store():
    return dist.distributed_c10d._get_default_store()


def own_store():
    return TCPStore("localhost", 1234, 2, is_master=dist.get_rank() == 0)


@pytest.mark.parametrize("open_store", [job_store, own_store, lambda: dist.FileStore("file", 2)])
@rank_test(ranks=2)
def test_queries(open_store):
    store = open_store()
    if dist.get_rank() == 0:
        sleep(3)
        store.set("text", "é")
        store.append("text", b"\0\xff")
        store.multi_set(["a", "b"], ["1", ""])
    assert store.multi_get(["b", "a"]) == [b"", b"1"]
    assert store.get("text") == "é".encode() + b"\0\xff"
    assert store.add("count", 5) in (5, 10)
    assert store.compare_set("first", "", str(dist.get_rank())) == store.get("first")
    dist.barrier()
    if dist.get_rank() == 1:
        keys = store.num_keys()
        assert store.check(["a"]) and store.delete_key("a") and not store.check(["a"])
        assert store.num_keys() == keys - 1
    with pytest.raises(dist.DistStoreError):
        store.wait(["absent"], timedelta(seconds=1))
    dist.barrier()


@rank_test(ranks=2)
def test_queues_and_prefixes():
    store = own_store()
    store.queue_push(f"to {1 - dist.get_rank()}", "hello")
    assert store.queue_pop(f"to {dist.get_rank()}") == b"hello"
    with pytest.raises(dist.QueueEmptyError):
        store.queue_pop("nothing", block=False)

    outer = dist.PrefixStore("a", dist.PrefixStore("b", TCPStore("localhost", 1234)))
    outer.set("key", "value")
    assert store.get("b/a/key") == b"value" and "b/a/key" in store.list_keys()
    dist.barrier()


@rank_test(ranks=1)
def test_a_server_goes_with_its_last_reference():
    server = TCPStore("localhost", 0, is_master=True)
    port = server.port
    with pytest.raises(dist.DistNetworkError, match="in use"):
        TCPStore("localhost", port, is_master=True)
    del server
    assert TCPStore("localhost", port, is_master=True).port == port


def test_a_key_that_never_comes_is_explained():
    def program():
        if dist.get_rank() == 1:
            job_store().get("ready")

    finding = ranksim.run(program, 2).findings[0]
    assert "ready" in finding.message and lines_of(finding, 1) == ['job_store().get("ready")']


def test_a_search_finds_a_race_that_most_seeds_miss():
    def program():
        store = own_store()
        store.set(f"done/{dist.get_rank()}", "yes")
        store.get("done/0")
        store.get("done/1")

    report = ranksim.run(program, 2, seeds=16)
    assert 0 < report.json["search"]["failures"] < 16
    assert report.findings[0].kind == "store_lost"
    assert first_finding(program, 2, "store_lost", [0], seed=report.seed) == report.findings[0]


def test_sleep_is_virtual():
    def program():
        clocks = [time.time, time.monotonic, time.perf_counter]
        starts = [clock() for clock in clocks]
        sleep(3600)
        time.sleep(3600)
        return [clock() - start for clock, start in zip(clocks, starts, strict=True)]

    report = clean_run(program, 2)
    assert report.virtual_time == pytest.approx(7200, abs=0.01)
    assert report.results[1] == pytest.approx([7200] * 3, abs=0.01)


def test_a_slow_rank_sleeps_longer():
    def program():
        start = time.monotonic()
        sleep(10)
        return round(time.monotonic() - start)

    assert clean_run(program, 2, faults=[{"slow": {"rank": 1, "factor": 3}}]).results == [10, 30]


def test_a_busy_wait_ends():
    def program():
        end = time.monotonic() + 0.05
        while time.monotonic() < end:
            pass

    assert clean_run(program, 1).virtual_time == pytest.approx(0.05, abs=0.002)


def test_other_threads_keep_the_real_clock():
    def program():
        thread = threading.Thread(target=lambda: time.sleep(0.05))
        thread.start()
        thread.join(timeout=60)
        assert not thread.is_alive()

    assert clean_run(program, 1).virtual_time < 0.01


@rank_test(ranks=1)
def test_the_clocks_act_as_built_in_functions():
    class Timer:
        clock = time.time

    assert Timer().clock() > 1e9
    with pytest.raises(ValueError):
        time.sleep(-1)


@rank_test(ranks=2)
def test_a_loop_may_poll_a_child():
    if dist.get_rank() == 0:
        child = subprocess.Popen(["sleep", "1"])
        while child.poll() is None:
            time.sleep(1)
    dist.barrier()


@rank_test(ranks=1)
def test_threads_clocks_have_one_origin():
    with ThreadPoolExecutor() as pool:
        assert 0 <= pool.submit(lambda: time.monotonic()).result() - time.monotonic() < 120


@mock.patch("time.sleep")
@rank_test(ranks=1)
def test_a_mocked_clock_is_left_alone(mocked):
    time.sleep(1)
    mocked.assert_called_once()


@rank_test(ranks=2)
def test_file_stores_go_by_their_whole_path(tmp_path):
    rank = dist.get_rank()
    dist.FileStore(f"{tmp_path}/{rank}/store").set("owner", str(rank))
    dist.barrier()
    assert [dist.FileStore(f"{it}/../{it}/store").get("owner") for it in "01"] == [b"0", b"1"]
