"""Finds each parameter's name, and the ranks that PyTorch's wrappers say hold it too."""

import collections
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.parallel import DistributedDataParallel

from ranksim import _heap
from ranksim._training import _ddp

# The attributes under which wrappers keep a model, which its user does not think of as its name.
_WRAPPINGS = ("_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_orig_mod")


@dataclass
class Layout:
    """It keeps neither the parameter nor its module alive. Lists of ranks are ascending."""

    name: str
    #: What other ranks know it by.
    key: str
    owner: "weakref.ref[Module] | None" = None
    attribute: str = ""
    basis: str = "none"
    replicas: list[int] = field(default_factory=list)
    shards: list[int] = field(default_factory=list)
    data_parallel: list[int] = field(default_factory=list)
    ddp: "weakref.ref[Any] | None" = None
    #: The handle of FSDP1's flat parameter, if it is that or a part of it.
    flat: "weakref.ref[Any] | None" = None
    #: DDP has been told to leave it alone.
    is_ignored: bool = False

    def is_of(self, parameter: Tensor) -> bool:
        owner = self.owner() if self.owner and not (self.ddp and self.ddp() is None) else None
        return owner is not None and vars(owner)["_parameters"].get(self.attribute) is parameter


# By a parameter's id. A weak reference to a tensor would keep PyTorch from swapping it.
_layouts: dict[int, Layout] = {}
_ddps_known = 0
# By mesh, and then by the world's id and the dimensions. A large job's parameters share a few.
_lines: weakref.WeakKeyDictionary[Any, dict[Any, list[int]]] = weakref.WeakKeyDictionary()


def members_of(group: Any) -> list[int]:
    """Empty for a fake group."""
    return sorted(getattr(group, "members", []))


def ranks_along(mesh: Any, dims: Iterable[int | None]) -> list[int]:
    """Those of the job that differ from this rank only in those dimensions, if any do."""
    world, place, free = getattr(dist.group.WORLD, "members", []), mesh.get_coordinate(), set(dims)
    if not world or place is None:
        return []
    known, key = _lines.setdefault(mesh, {}), (id(world), frozenset(free))
    if key not in known:
        line = mesh.mesh[tuple(slice(None) if dim in free else at for dim, at in enumerate(place))]
        ranks = line.flatten().tolist() if line.numel() > 1 else []
        known[key] = sorted(world[rank] for rank in ranks)
    return known[key]


def _instances(everything: list[Any], module: str, name: str) -> list[Any]:
    kind = getattr(sys.modules.get(module), name, None)
    kinds = {each for each in set(map(type, everything)) if kind and issubclass(each, kind)}
    return [each for each in everything if type(each) in kinds] if kinds else []


def _children(module: Module) -> dict[str, Module]:
    # It may be half made.
    return {name: it for name, it in vars(module).get("_modules", {}).items() if it is not None}


def _walk(module: Module, prefix: str, seen: set[int]) -> Iterator[tuple[str, Module, str, Tensor]]:
    seen.add(id(module))
    for attribute, parameter in vars(module).get("_parameters", {}).items():
        if parameter is not None:
            yield prefix + attribute, module, attribute, parameter
    for name, child in _children(module).items():
        is_wrapping = name in _WRAPPINGS or isinstance(module, DistributedDataParallel)
        if id(child) not in seen:
            yield from _walk(child, prefix if is_wrapping else f"{prefix}{name}.", seen)


def _name_parameters(modules: list[Module]) -> None:
    inner = {id(child) for module in modules for child in _children(module).values()}
    found = [it for root in modules if id(root) not in inner for it in _walk(root, "", set())]
    bearers = collections.defaultdict(set)
    for name, owner, _, _ in found:
        bearers[name].add(type(owner))
    # The fullest name wins, whatever the order in which the modules were found.
    for name, owner, attribute, parameter in sorted(found, key=lambda it: (len(it[0]), it[0])):
        layout = _layouts[id(parameter)] = Layout(name, name, weakref.ref(owner), attribute)
        # Several layers that are in no model would all be called "weight".
        if len(bearers[name]) > 1 and name == attribute:
            layout.name = f"{type(owner).__name__}.{name}"
        if hasattr(parameter, "_local_tensor") and hasattr(parameter, "placements"):
            mesh = parameter.device_mesh
            placements = list(enumerate(parameter.placements))
            layout.basis = "placement"
            layout.replicas = ranks_along(
                mesh, [dim for dim, it in placements if it.is_replicate()]
            )
            layout.shards = ranks_along(mesh, [dim for dim, it in placements if hasattr(it, "dim")])


def _follow_ddp(ddp: Any) -> None:
    members = members_of(ddp.process_group)
    for name, parameter in ddp._modules["module"].named_parameters():
        layout = _layouts.get(id(parameter))
        if layout is None:
            continue
        layout.is_ignored = name in ddp.parameters_to_ignore or not members
        if not layout.is_ignored and parameter.requires_grad:
            layout.key, layout.basis, layout.ddp = name, "ddp", weakref.ref(ddp)
            layout.replicas = layout.data_parallel = members


def _follow_fsdp1(wrapper: Any) -> None:
    handle = vars(wrapper).get("_handle")
    if handle is None:
        return
    members = members_of(wrapper.process_group)
    across_hosts = members_of(vars(wrapper).get("_inter_node_pg"))
    for parameter in [handle.flat_param, *(handle.flat_param._params or [])]:
        if layout := _layouts.get(id(parameter)):
            layout.basis, layout.data_parallel = "placement", members
            layout.flat = weakref.ref(handle)
            is_sharded = handle.uses_sharded_strategy
            layout.shards, layout.replicas = (
                (members, across_hosts) if is_sharded else ([], members)
            )


def _follow_fsdp2(sharded: Any) -> None:
    if layout := _layouts.get(id(vars(sharded).get("sharded_param"))):
        info = sharded.mesh_info
        layout.data_parallel = ranks_along(
            info.mesh, [info.shard_mesh_dim, info.replicate_mesh_dim]
        )


def _survey() -> None:
    """An optimizer has only tensors, and a module may be made in ways that no hook sees."""
    global _ddps_known
    _ddps_known = _ddp.made
    _layouts.clear()
    everything = _heap.programs_objects()
    modules = _instances(everything, "torch.nn", "Module")
    _name_parameters(modules)
    for ddp in list(_ddp.records):
        _follow_ddp(ddp)
    for wrapper in _instances(modules, "torch.distributed.fsdp", "FullyShardedDataParallel"):
        _follow_fsdp1(wrapper)
    fsdp2 = "torch.distributed.fsdp._fully_shard._fsdp_param"
    for sharded in _instances(everything, fsdp2, "FSDPParam"):
        _follow_fsdp2(sharded)


def layouts_of(parameters: list[Tensor]) -> list[Layout | None]:
    """None for a tensor that is in no module. It may take a look at all of Python's objects."""

    def known(parameter: Tensor) -> Layout | None:
        layout = _layouts.get(id(parameter))
        return layout if layout and layout.is_of(parameter) else None

    unknown = [each for each in parameters if known(each) is None]
    if _ddps_known != _ddp.made or any(isinstance(each, Parameter) for each in unknown):
        _survey()
    return [known(each) for each in parameters]
