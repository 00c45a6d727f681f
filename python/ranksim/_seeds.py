"""Makes every generator that a script has not seeded follow the run's seed."""

import os
import random
from typing import Any

from ranksim import _hooks

# What NumPy's default_rng() would take from the system.
_entropy = random.Random()
_seed = 0
_forks = 0
_has_been_forked = False


def derive(*parts: object) -> int:
    return random.Random(repr(parts)).getrandbits(63)


def _seed_numpy(numpys_random: Any) -> None:
    numpys_random.seed(_seed % 2**32)
    numpys_random.bit_generator.randbits = _entropy.getrandbits


def _seed_torch(torch: Any) -> None:
    torch.default_generator.manual_seed(_seed)
    torch.cuda.manual_seed_all(derive(_seed, "cuda"))


def _seed_python(seed: int) -> None:
    global _seed, _forks
    _seed, _forks = seed, 0
    random.seed(seed)
    _entropy.seed(derive(seed, "entropy"))


def seed_all(seed: int) -> None:
    global _has_been_forked
    _has_been_forked = False
    _seed_python(seed)
    _hooks.after_import("numpy.random", _seed_numpy)
    _hooks.after_import("torch", _seed_torch)


def seed_as_child(identity: object) -> None:
    """For one of multiprocessing's. A fork has its numbers already."""
    if not _has_been_forked:
        seed_all(derive(_seed, identity))


def _seed_fork() -> None:
    global _has_been_forked
    _has_been_forked = True
    _seed_python(derive(_seed, _forks))


def _count_fork() -> None:
    global _forks
    _forks += 1


def follow_forks() -> None:
    """A real fork gets new numbers from the system, and its parent's from NumPy and PyTorch."""
    os.register_at_fork(before=_count_fork, after_in_child=_seed_fork)
