"""Which library serves a group's tensors on each device, and whether it may."""

import torch
import torch.distributed as dist
from torch import Tensor

from ranksim import _gpu, _link

# The bridge knows which dtypes, ops and shapes each takes.
NCCL = "NCCL"
GLOO = "Gloo"


class Backends:
    def __init__(self, name: str) -> None:
        """`name` is as the program gave it, such as "nccl" or "cpu:gloo,cuda:nccl"."""
        if name == "undefined":
            name = "nccl" if torch.cuda.is_available() else "gloo"
        pairs = [pair.split(":") for pair in name.split(",") if ":" in pair]
        devices = ["cuda"] if name == "nccl" else ["cpu", "cuda"]
        #: By the type of device.
        self.names: dict[str, str] = {pair[0]: pair[-1] for pair in pairs} or dict.fromkeys(
            devices, name
        )
        for each in self.names.values():
            if each not in dist.Backend.backend_list:
                _link.current().refuse(f"expected a backend such as nccl or gloo, got {each!r}")
        self.first = self.library_on("cpu")

    def library_on(self, device_type: str) -> str:
        name = self.names.get(device_type) or next(iter(self.names.values()))
        return GLOO if name == "gloo" and _link.current().has_gloo else NCCL

    def device_types(self) -> list[str]:
        """A program that stays on the CPU may use a group for GPUs as if it were for the CPU."""
        return list(self.names) if _gpu.is_in_use() else ["cpu"]

    def library_for(self, call: str, tensors: list[Tensor]) -> str:
        devices = {tensor.device for tensor in tensors if not tensor.is_meta}
        if len(devices) > 1:
            names = " and ".join(sorted(map(str, devices)))
            _link.current().refuse(f"{call}: expected tensors on one device, got them on {names}")
        device_type = devices.pop().type if devices else self.device_types()[0]
        if device_type in ("cpu", "cuda") and device_type not in self.device_types():
            served = ", ".join(f"{name} on {kind}" for kind, name in self.names.items())
            _link.current().refuse(
                f"{call}: No backend type associated with device type {device_type}; this group "
                f"has {served}"
            )
        return self.library_on(device_type)
