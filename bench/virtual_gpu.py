"""Seconds for a transformer's training step on plain CPU tensors, and on a virtual GPU."""

import copy
import timeit

import torch
from torch import nn

import ranksim

WIDTH = 256
ROUNDS = 15


def best_steps() -> list[float]:
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True)
    model, batch = nn.TransformerEncoder(layer, 2), torch.randn(8, 64, WIDTH)

    def timer_on(device: str) -> timeit.Timer:
        own, inputs = copy.deepcopy(model).to(device), batch.to(device)
        optimizer = torch.optim.AdamW(own.parameters())

        def step() -> None:
            optimizer.zero_grad()
            own(inputs).square().mean().backward()
            optimizer.step()

        # Python's own modules keep the real clock.
        return timeit.Timer(step)

    timers = [timer_on("cpu"), timer_on("cuda")]
    rounds = [[timer.timeit(1) for timer in timers] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    print(*ranksim.run(best_steps, ranks=1).results[0])
