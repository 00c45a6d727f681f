"""PyTorch's TCPStore client, and a Gloo job, against `ranksim store`."""

import subprocess
import sys
import threading
from datetime import timedelta

import torch
import torch.distributed as dist


def connect(port):
    return dist.TCPStore("127.0.0.1", port, is_master=False, timeout=timedelta(seconds=60))


def check_queries(store, other):
    store.set("key", b"any\0bytes")
    assert store.get("key") == b"any\0bytes"
    assert [store.add("count", 2), other.add("count", 3)] == [2, 5]
    assert store.compare_set("count", "5", "six") == b"six"
    assert store.compare_set("count", "5", "seven") == b"six"
    store.append("count", "ty")
    store.multi_set(["a", "b"], ["1", "2"])
    assert store.multi_get(["b", "count"]) == [b"2", b"sixty"]
    assert store.check(["a"]) and not store.check(["a", "absent"])
    assert store.delete_key("a") and not store.delete_key("a")
    assert store.num_keys() == 3
    store.queue_push("jobs", "first")
    assert store.queue_len("jobs") == 1
    assert other.queue_pop("jobs") == b"first"


def check_waits(store, other):
    try:
        store.wait(["absent"], timedelta(milliseconds=50))
    except dist.DistStoreError:
        pass
    else:
        raise AssertionError("a wait for an absent key has ended")
    threading.Timer(0.05, other.set, ["late", "value"]).start()
    assert store.get("late") == b"value"


def check_gloo(port):
    totals = []

    def rank_main(rank):
        options = dist.ProcessGroupGloo._Options()
        options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
        group = dist.ProcessGroupGloo(connect(port), rank, 2, options)
        value = torch.tensor([rank + 1.0])
        group.allreduce([value]).wait()
        totals.append(value.item())

    threads = [threading.Thread(target=rank_main, args=[rank]) for rank in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [3.0, 3.0]


def main():
    command = [sys.argv[1], "store", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rsplit(":", 1)[1])
            store, other = connect(port), connect(port)
            check_queries(store, other)
            check_waits(store, other)
            check_gloo(port)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
