"""Attention with dropout, which the CPU has only in a form that keeps its scores."""

import torch
from torch import Tensor


class DroppedAttention:
    """Its scores are made anew for backward, so that they take none of the GPU's memory."""

    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None,
        seed: Tensor,
        dropout: float,
        is_causal: bool,
        scale: float | None,
    ) -> None:
        self._groups = query.size(1) // key.size(1)
        self._scale = query.size(-1) ** -0.5 if scale is None else scale
        wide = torch.promote_types(query.dtype, torch.float32)
        self._query = query.to(wide)
        self._key, self._value = (
            it.to(wide).repeat_interleave(self._groups, 1) for it in (key, value)
        )
        scores = self._query @ self._key.mT * self._scale + (0 if mask is None else mask)
        if is_causal:
            scores.masked_fill_(scores.new_ones(scores.shape[2:]).triu(1) > 0, -torch.inf)
        self.sums, self._weights = scores.logsumexp(-1), torch._safe_softmax(scores, -1)
        draws = torch.rand(
            scores.shape, generator=torch.Generator().manual_seed(int(seed)), device="cpu"
        )
        self._kept = (draws >= dropout) / ((1 - dropout) or 1)

    def forward(self) -> Tensor:
        return (self._weights * self._kept) @ self._value

    def backward(self, gradient: Tensor) -> list[Tensor]:
        of_weights = gradient @ self._value.mT * self._kept
        of_weights -= (of_weights * self._weights).sum(-1, keepdim=True)
        of_scores = of_weights * self._weights * self._scale
        shared = of_scores.mT @ self._query, (self._weights * self._kept).mT @ gradient
        return [
            of_scores @ self._key,
            *(it.unflatten(1, (-1, self._groups)).sum(2) for it in shared),
        ]
