"""Gives init_process_group and new_group a group of the emulator's, whatever backend they name."""

import collections
import inspect
import struct
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim import _gpu, _link, _store, _workers
from ranksim._backends import Backends
from ranksim._group import Group, open_group

_BACKEND = "ranksim"


class Founder:
    """Stands in for c10d's `_new_process_group_helper`, which non-members call too."""

    def __init__(self, helper: Callable[..., Any]) -> None:
        self._helper = helper
        self._signature = inspect.signature(helper)
        self._made: collections.Counter[tuple[int, ...]] = collections.Counter()
        self._world = 0
        self._world_members: list[int] = []
        self._next: Group | None = None
        dist.Backend.register_backend(_BACKEND, lambda *_: self._next, devices=["cpu"])

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        given = self._signature.bind(*arguments, **named).arguments
        backend, ranks = str(given["backend"]), given["global_ranks_in_group"]
        tag = given.get("pg_tag")
        is_known = tag and c10d._find_pg_by_ranks_and_tag(tag, ranks)
        if backend == "fake" or is_known:
            return self._helper(**given)

        if _link.active is None:
            _workers.claim(given["group_rank"], given["group_size"])
        elif not dist.is_initialized():
            _workers.resign_if_a_copy(_link.active, given["group_rank"], given["group_size"])
        backends = Backends(backend)
        if given.get("device_id") is not None:
            _gpu.note_choice()

        if dist.is_initialized():
            members = [self._world_members[rank] for rank in ranks]
            number = self._make_subgroup(members, given)
        else:
            link = _link.current()
            link.note_initialised()
            members = self._world_members = self._find_members(given)
            terms = " and ".join(sorted(set(backends.names.values())))
            terms += _store.place_of(given["store"])
            link.tell("world", members=members, terms=terms, site=link.locator.caller())
            number = self._world = self._make_world(members)
        if number is None:
            return dist.GroupMember.NON_GROUP_MEMBER, None
        self._made[tuple(members)] += 1
        name = f"{members} {self._made[tuple(members)]}"
        self._next = Group(number, members, name, backend, given["timeout"])
        try:
            group, store = self._helper(**given | {"backend": dist.Backend(_BACKEND)})
        finally:
            self._next = None
        group.store = store
        if given.get("device_id") is not None:
            group.bound_device_id = given["device_id"]
        # Programs go by the backend that they asked for.
        c10d._world.pg_map[group] = given["backend"], store
        c10d._world.pg_backend_config[group] = ",".join(map(":".join, backends.names.items()))
        return group, store

    def _find_members(self, given: dict[str, Any]) -> list[int]:
        link = _link.current()
        rank, size, store = given["group_rank"], given["group_size"], given["store"]
        # MPI would tell them.
        if size < 0 or (size, rank) == (link.size, link.rank):
            return list(range(link.size))
        if not 0 <= rank < size < link.size:
            link.refuse(
                f"init_process_group: expected rank {link.rank} of {link.size}, as RANK and "
                f"WORLD_SIZE say, got {rank} of {size}"
            )
        if size == 1:
            return [link.rank]
        # Some of the job's ranks go on by themselves, and only the store can tell which.
        store.set(f"member {rank} of {size}", struct.pack("i", link.rank))
        keys = [f"member {each} of {size}" for each in range(size)]
        return [struct.unpack("i", store.get(key))[0] for key in keys]

    def _make_world(self, members: list[int]) -> int:
        link = _link.current()
        if not self._made and link.has_all_ranks and members == list(range(link.size)):
            return 0
        return open_group(members, "world", "the new world")

    def _make_subgroup(self, members: list[int], given: dict[str, Any]) -> int | None:
        link = _link.current()
        label = given.get("group_desc")
        # With use_local_synchronization, the name is a hash, and only the members come.
        is_made_by_all = len(given["group_name"]) < 20 and not given.get("pg_tag")
        if members and is_made_by_all:
            ranks = given["global_ranks_in_group"]
            timeout = _link.nanoseconds(given["timeout"])
            reply = link.ask(
                "new_group", group=self._world, members=ranks, label=label, timeout=timeout
            )
            if not reply.fields.get("has_failed"):
                number: int | None = reply.fields["group"]
                if number is None or ranks == sorted(ranks):
                    return number
                link.ask("leave", group=number)
        return open_group(members, "subgroup", label) if link.rank in members else None
