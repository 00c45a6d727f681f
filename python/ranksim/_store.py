"""Stores whose queries the emulator makes, over its own network."""

import os
import re
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ranksim import _hooks, _link, _posting

Text = str | bytes

_DEFAULT_TIMEOUT = timedelta(seconds=300)
_LOOKS = {"get", "multi_get", "check", "wait", "num_keys", "list_keys", "queue_len"}


def _when_freed(owner: object, action: Callable[..., object], *arguments: object) -> None:
    finaliser: Any = weakref.finalize(owner, action, *arguments)
    # The program's own exit handlers may still use the store.
    finaliser.atexit = False


class Store(dist.Store):
    """The job's own, unless a subclass opens another."""

    def __init__(self, timeout: timedelta = _DEFAULT_TIMEOUT, file: str | None = None) -> None:
        super().__init__()
        self._number = 0
        self._file = file
        self.set_timeout(timeout)

    def _ask(
        self, query: str, texts: Sequence[Text], number: int = 0, timeout: timedelta | None = None
    ) -> _link.Reply:
        return _link.current().ask(
            "store",
            [text.encode() if isinstance(text, str) else bytes(memoryview(text)) for text in texts],
            store=self._number,
            file=self._file,
            query=query,
            number=int(number),
            timeout=_link.nanoseconds(self.timeout if timeout is None else timeout),
            is_idle=query in _LOOKS or (query == "add" and number == 0),
        )

    def _count(self, query: str, texts: Sequence[Text], number: int = 0) -> int:
        return int(self._ask(query, texts, number).fields["number"])

    def set(self, key: str, value: Text) -> None:
        self._ask("set", [key, value])

    def append(self, key: str, value: Text) -> None:
        self._ask("append", [key, value])

    def multi_set(self, keys: list[str], values: list[Text]) -> None:
        self._ask("multi_set", [*keys, *values], len(keys))

    def get(self, key: str) -> bytes:
        return self._ask("get", [key]).blobs[0]

    def multi_get(self, keys: list[str]) -> list[bytes]:
        return self._ask("multi_get", keys).blobs

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        self._ask("wait", keys, timeout=timeout)

    def compare_set(self, key: str, expected_value: Text, desired_value: Text) -> bytes:
        return self._ask("compare_set", [key, expected_value, desired_value]).blobs[0]

    def add(self, key: str, amount: int) -> int:
        return self._count("add", [key], amount)

    def check(self, keys: list[str]) -> bool:
        return bool(self._count("check", keys))

    def delete_key(self, key: str) -> bool:
        return bool(self._count("delete_key", [key]))

    def num_keys(self) -> int:
        return self._count("num_keys", [])

    def list_keys(self) -> list[str]:
        return [key.decode() for key in self._ask("list_keys", []).blobs]

    def queue_push(self, key: str, value: Text) -> None:
        self._ask("queue_push", [key, value])

    def queue_pop(self, key: str, block: bool = True) -> bytes:
        return self._ask("queue_pop", [key], block).blobs[0]

    def queue_len(self, key: str) -> int:
        return self._count("queue_len", [key])

    def barrier(self, key: str, world_size: int, timeout: timedelta | None = None) -> None:
        self._ask("barrier", [key], world_size, timeout)

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "Store":
        return self

    # The names by which C++ looks for them.
    deleteKey = delete_key
    getNumKeys = num_keys


class TCPStore(Store):
    """At MASTER_PORT, it is the job's own."""

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = _DEFAULT_TIMEOUT,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        master_listen_fd: int | None = None,
        use_libuv: bool = True,
    ) -> None:
        super().__init__(timeout)
        self.host, self.port, self.libuvBackend = host_name, int(port), use_libuv
        if self.port == _posting.current["master_port"]:
            return
        link = _link.current()
        fields = link.ask(
            "open_store",
            # A real machine's name, like MASTER_ADDR, stands for rank 0's host.
            host=host_name if re.fullmatch(r"host\d+", host_name) else "host0",
            port=self.port,
            is_master=bool(is_master),
            workers=max(world_size or 0, 0),
            waits_for_workers=bool(wait_for_workers),
            timeout=_link.nanoseconds(timeout),
        ).fields
        self._number, self.port = fields["store"], fields["port"]
        _when_freed(self, lambda number: link.closed_stores.append(number), self._number)


class FileStore(Store):
    """A part of the job's store, since waiting on a real file would hold up every rank."""

    def __init__(self, file_name: str, world_size: int = -1) -> None:
        super().__init__(file=os.path.realpath(file_name))
        self.path = file_name


def place_of(store: Any) -> str:
    """Where the ranks that share it would meet on a cluster, in words."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    if isinstance(store, FileStore):
        return f" at the file {store._file}"
    return f" at port {store.port}" if isinstance(store, TCPStore) else ""


def keep_alive_under_prefixes() -> None:
    """A PrefixStore holds only the C++ half of a store that is written in Python."""

    @_hooks.around(dist.PrefixStore, "__init__")
    def construct_and_hold(construct: Any, self: Any, prefix: str, store: Any) -> None:
        construct(self, prefix, store)
        _when_freed(self, id, store)
