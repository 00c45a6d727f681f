"""The devices of `torch.cuda` and `torch.accelerator`."""

import os
import threading
import uuid
from dataclasses import dataclass
from typing import Any

import torch

from ranksim import _hooks
from ranksim._gpu import _native, note_choice, slot_of
from ranksim._gpu._bindings import bind, distinct, nothing
from ranksim._gpu._work_log import HostWait, block_host


@dataclass(frozen=True)
class Properties:
    """An H100's, so that programs take the paths that they would on one."""

    total_memory: int
    uuid: uuid.UUID
    pci_bus_id: int
    name: str = "Virtual GPU"
    gcnArchName: str = "Virtual GPU"
    major: int = 9
    minor: int = 0
    multi_processor_count: int = 132
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    clock_rate: int = 1_980_000
    memory_clock_rate: int = 2_619_000
    memory_bus_width: int = 5120
    warp_size: int = 32
    L2_cache_size: int = 50 << 20
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 227 << 10
    shared_memory_per_multiprocessor: int = 228 << 10
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0


def _properties(index: int) -> Properties:
    slot = slot_of(index)
    return Properties(_native.accounts()[index].capacity, uuid.UUID(int=slot), slot)


def _count() -> int:
    return int(_native.library().ranksim_device_count())


def checked(index: int) -> int:
    if not 0 <= index < _count():
        raise RuntimeError(
            f"CUDA error: invalid device ordinal: there is no cuda:{index}, since this process "
            f"sees {_count()} GPU{'' if _count() == 1 else 's'}"
        )
    return index


def _init() -> None:
    if _count() == 0:
        raise RuntimeError("No CUDA GPUs are available")
    _native.library().ranksim_settle_slots()
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        generators = map(torch.ops.ranksim.default_generator, range(_count()))
        torch.cuda.default_generators = tuple(generators)


def _exchange_device(index: int) -> int:
    if index < 0:
        return -1
    torch.cuda._lazy_init()
    previous = int(_native.library().ranksim_device())
    _native.library().ranksim_set_device(checked(index))
    return previous


def _choose_device(index: int) -> None:
    # A loader's thread for pinning chooses one too, even in a program that stays on the CPU.
    if _exchange_device(index) >= 0 and threading.current_thread() is threading.main_thread():
        note_choice()


def _synchronize(index: int = -1) -> None:
    current = _native.library().ranksim_device()
    block_host(HostWait.DEVICE, current if index < 0 else checked(index))


def _sleep(cycles: int) -> None:
    torch.ops.ranksim.spin(cycles * 1_000_000 // Properties.clock_rate)


def _keep_backward_on_its_thread() -> None:
    """On a thread for each GPU, DDP's calls would fall among the program's in no fixed order."""
    run = torch.autograd.graph._engine_run_backward

    def run_here(*arguments: Any, **named: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return run(*arguments, **named)

    _hooks.rebind([(run, run_here)], home="torch.autograd")
    # For those who call the engine themselves. It holds for this thread alone.
    torch.autograd.set_multithreading_enabled(False)
    # Autograd starts the GPUs' threads all the same. In a fork, they would race to make PyTorch's
    # pool of threads anew, and one in a while abort.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(torch.get_num_threads()))


def start_autograd_without_threads() -> None:
    """Before the process has GPUs. Each would get an idle thread, which costs it 128 KiB."""
    with torch.inference_mode(False), torch.enable_grad():
        leaf = torch.ones((), device="cpu", requires_grad=True)
        torch.autograd.grad(leaf, leaf)


def install() -> None:
    native, cuda = _native.library(), torch.cuda
    bind(
        "_cuda_",
        {
            "init": _init,
            "getDeviceCount": _count,
            "getDevice": native.ranksim_device,
            "setDevice": _choose_device,
            "exchangeDevice": _exchange_device,
            "maybeExchangeDevice": _exchange_device,
            "isInBadFork": native.ranksim_is_in_bad_fork,
            "synchronize": _synchronize,
            "sleep": _sleep,
            "getArchFlags": lambda: "sm_90",
            "canDeviceAccessPeer": lambda index, peer: index != peer,
            "hasPrimaryContext": lambda index: cuda.is_initialized(),
            "get_sync_debug_mode": lambda: 0,
            **dict.fromkeys(
                ("ipc_collect", "set_sync_debug_mode", "clearCublasWorkspaces"), nothing
            ),
        },
    )
    bind("_accelerator_", {"setDeviceIndex": _choose_device, "synchronizeDevice": _synchronize})
    # These were bound at import, or would ask the driver.
    cuda._exchange_device = torch._C._cuda_exchangeDevice
    cuda._maybe_exchange_device = torch._C._cuda_maybeExchangeDevice
    cuda._is_in_bad_fork = torch._C._cuda_isInBadFork
    cuda._get_device_properties = _properties
    cuda._device_count_nvml = distinct(_count)
    cuda._cached_device_count = None
    cuda._queued_calls.clear()
    for gauge in ("utilization", "memory_usage", "temperature", "power_draw", "clock_rate"):
        setattr(cuda, gauge, distinct(lambda device=None: 0))
    cuda.device_memory_used = distinct(cuda.memory_reserved)
    torch.backends.cuda.is_built = lambda: True
    # Dynamo then imports these two, as it traces an optimizer.
    vars(torch._C).setdefault("_cuda_CUDAAllocator_AllocatorState", type("AllocatorState", (), {}))
    vars(torch._C).setdefault("_set_cached_tensors_enabled", nothing)
    _keep_backward_on_its_thread()
