"""One method call on a group, as it is turned into the emulator's calls."""

from typing import Any, NoReturn

import torch.distributed as dist
from torch import Tensor

from ranksim import _link
from ranksim._backends import Backends
from ranksim._rules import GLOO, NCCL, Layout
from ranksim._tensors import Loan
from ranksim._work import Call, Place


class Order:
    def __init__(self, kind: str, backends: Backends, tensors: list[Tensor]) -> None:
        self._kind = kind
        self._name = kind if kind == "all_to_all_single" else kind.removesuffix("_single")
        self._tensors = tensors
        self.rules = backends.rules_for(self._name, tensors)
        gpus = [tensor.device.index for tensor in tensors if tensor.is_cuda]
        self.place = Place(gpu=gpus[0] if gpus and self.rules is NCCL else None)
        if any(tensor.is_cpu for tensor in tensors) and "cpu" not in backends.names:
            self.place = Place.in_the_cpus_stead()
        self.arguments: dict[str, Any] = {}
        self.calls: list[Call] = []

    def refuse(self, reason: str) -> NoReturn:
        _link.current().refuse(f"{self._name}: {reason}")

    def reducing(self, opts: Any) -> "Order":
        op = getattr(opts, "reduceOp", dist.ReduceOp.SUM if opts is None else opts)
        name = self.arguments["reduction"] = getattr(op, "op", op).name.lower()
        if name not in self.rules.reductions:
            self.refuse(f"{self.rules.name} has no ReduceOp.{name.upper()}")
        has_fractions = all(each.is_floating_point() or each.is_complex() for each in self._tensors)
        if name == "avg" and self.rules is GLOO and not has_fractions:
            self.refuse("Gloo cannot average integers")
        if name == "premul_sum":
            self.arguments["factor"] = float(op.__getstate__()[1])
        return self

    def lend(
        self, tensors: list[Tensor], is_output: bool, layout: Layout = Layout.CONTIGUOUS
    ) -> list[Loan]:
        return [Loan(tensor, self._name, self.rules, layout, is_output) for tensor in tensors]

    def add(self, inputs: list[Loan], outputs: list[Loan], **arguments: Any) -> None:
        self.calls.append(Call(self._kind, inputs, outputs, self.arguments | arguments))

    def add_pairs(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        # Gloo makes lists of them.
        layout = Layout.ANY if self.rules is GLOO else Layout.CONTIGUOUS
        for sent, received in zip(inputs, outputs, strict=True):
            part, whole = (sent, received) if "gather" in self._kind else (received, sent)
            if self.rules is GLOO and (
                not part.dim() or whole.dim() != part.dim() or whole.shape[1:] != part.shape[1:]
            ):
                self.refuse(
                    f"Gloo joins parts only along their first dimension, so a part of shape "
                    f"{list(part.shape)} does not fit {list(whole.shape)}"
                )
            self.add(self.lend([sent], False, layout), self.lend([received], True, layout))

    def add_gathering(self, own: list[Tensor], listed: list[Tensor], **arguments: Any) -> None:
        self._require_alike(own[0], listed)
        self.add(
            self.lend(own, False, Layout.ORDERED), self.lend(listed, True, Layout.ANY), **arguments
        )

    def add_scattering(self, listed: list[Tensor], own: list[Tensor], **arguments: Any) -> None:
        self._require_alike(own[0], listed)
        self.add(
            self.lend(listed, False, Layout.ANY), self.lend(own, True, Layout.ORDERED), **arguments
        )

    def _require_alike(self, own: Tensor, listed: list[Tensor]) -> None:
        for index, tensor in enumerate(listed if self.rules is GLOO else []):
            if tensor.shape != own.shape:
                self.refuse(
                    f"Gloo takes tensors of one shape, {list(own.shape)}, but the list has "
                    f"{list(tensor.shape)} at index {index}"
                )
