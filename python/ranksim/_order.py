"""One method call on a group, as it is turned into the emulator's calls."""

from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from ranksim import _gpu, _link, _sites
from ranksim._backends import GLOO, NCCL, Backends
from ranksim._gpu import _native
from ranksim._tensors import Loan
from ranksim._work import Call


class Order:
    def __init__(self, kind: str, backends: Backends, tensors: list[Tensor]) -> None:
        """A `kind` that ends with "_single" has one tensor where the other has a list."""
        call = kind.removesuffix("_single").removesuffix("_any_source")
        self._name = kind if kind == "all_to_all_single" else call
        self.library = backends.library_for(self._name, tensors)
        gpus = [tensor.device.index for tensor in tensors if tensor.is_cuda]
        #: The GPU whose streams it is on, if any.
        self.device: int | None = gpus[0] if gpus else None
        #: Where NCCL runs it.
        self.gpu: int | None = gpus[0] if gpus and self.library == NCCL else None
        #: It has CPU tensors, which only a job that never uses a GPU is let off with.
        self.is_excused = any(each.is_cpu for each in tensors) and "cpu" not in backends.names
        if self.is_excused:
            # An object collective would have put its tensors on the current GPU.
            has_gpu = _sites.is_in_object_collective() and torch.cuda.is_available()
            self.gpu = 0 if has_gpu else None
        self.arguments: dict[str, Any] = {"kind": call, "name": self._name, "is_listed": False}
        self.calls: list[Call] = []

    def refuse(self, reason: str) -> NoReturn:
        _link.current().refuse(f"{self._name}: {reason}")

    def reducing(self, opts: Any) -> "Order":
        op = getattr(opts, "reduceOp", dist.ReduceOp.SUM if opts is None else opts)
        name = self.arguments["reduction"] = getattr(op, "op", op).name.lower()
        if name == "premul_sum":
            self.arguments["factor"] = float(op.__getstate__()[1])
        return self

    def add(
        self, inputs: list[Tensor], outputs: list[Tensor], by_index: bool = False, **arguments: Any
    ) -> None:
        sent = [Loan(each, self._name, self.library, False, by_index) for each in inputs]
        received = [Loan(each, self._name, self.library, True, by_index) for each in outputs]
        self._append(Call(sent, received, self.arguments | arguments), [*inputs, *outputs])

    def add_in_place(
        self,
        tensor: Tensor,
        is_written: bool = True,
        is_read: bool = True,
        label: str = "",
        **arguments: Any,
    ) -> None:
        loan = Loan(tensor, self._name, self.library, is_written, by_index=False)
        loan.is_input, loan.label = is_read, label
        self._append(Call([], [loan], self.arguments | arguments), [tensor])

    def _append(self, call: Call, tensors: list[Tensor]) -> None:
        self.calls.append(call)
        if tensors and self.device is not None and _gpu.is_shapes_only():
            has_values = self._carries_values(call, tensors[0].dtype)
            for loan in (*call.inputs, *call.outputs):
                loan.has_values &= has_values

    def _carries_values(self, call: Call, dtype: torch.dtype) -> bool:
        """All ranks must decide alike, so it goes only by what they have in common."""
        kind = self.arguments["kind"]
        is_integral = not (dtype.is_floating_point or dtype.is_complex)
        if kind == "all_to_all":
            return is_integral
        loans = call.inputs if kind == "gather" else [*call.inputs, *call.outputs]
        size = max((loan.size for loan in loans), default=0)
        return bool(_native.library().ranksim_keeps_values(is_integral, dtype is torch.uint8, size))

    def add_listed(self, inputs: list[Tensor], outputs: list[Tensor], **arguments: Any) -> None:
        """One side has a tensor for each rank, which pairs with the other's index by index."""
        self.add(inputs, outputs, by_index=True, is_listed=True, **arguments)

    def add_pairs(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        for sent, received in zip(inputs, outputs, strict=True):
            # Gloo makes lists of them.
            self.add([sent], [received], by_index=self.library == GLOO)
