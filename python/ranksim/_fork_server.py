"""A process that has imported PyTorch, and forks ranks for the emulator.

It is also their reaper: it tells how each has ended, and kills it when its lifeline closes.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import select
import signal
import socket
import struct
import sys
import warnings

from ranksim import _posting

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36
_ORDER_BYTES_MAX = 1 << 16


def preload() -> None:
    # DDP and the optimisers import dynamo when first used, which takes as long as torch does.
    for name in ("torch", "torch._dynamo"):
        importlib.import_module(name)


def fork() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        # Of PyTorch's idle threads.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def _children() -> list[int]:
    def parent_of(process: str) -> int:
        with contextlib.suppress(OSError), open(f"/proc/{process}/stat", "rb") as status:
            return int(status.read().rpartition(b")")[2].split()[1])
        return 0

    return [
        int(name)
        for name in os.listdir("/proc")
        if name.isdigit() and parent_of(name) == os.getpid()
    ]


def _kill_descendants() -> None:
    """The children of each that dies become this process's own."""
    with contextlib.suppress(ChildProcessError, PermissionError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in _children():
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _kill_group(leader: int) -> None:
    os.kill(leader, signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


class _ForkServer:
    def __init__(self, orders: socket.socket) -> None:
        self._orders = orders
        self._prctl = ctypes.CDLL(None).prctl
        # Plain numbers, since each object that a fork frees costs it a page.
        self._lifelines: dict[int, int] = {}
        self._children: dict[int, int] = {}
        self._bell, self._ringer = socket.socketpair()
        self._watched = select.poll()
        self._watched.register(orders, select.POLLIN)
        self._watched.register(self._bell, select.POLLIN)

        os.setsid()
        self._prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._ringer.setblocking(False)
        signal.set_wakeup_fd(self._ringer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> tuple[dict[str, str], list[int]] | None:
        """Returns its order in each rank, and None here once there will be no more."""
        while True:
            # One at a time, since each may close the descriptor of another.
            descriptor, _ = self._watched.poll()[-1]
            if descriptor == self._bell.fileno():
                self._bell.recv(4096)
                self._reap()
            elif descriptor != self._orders.fileno():
                self._cut(descriptor)
            else:
                text, given, _, _ = socket.recv_fds(self._orders, _ORDER_BYTES_MAX, 5)
                if not text:
                    return None
                if self._fork(given) == 0:
                    return json.loads(text), given[1:]

    def _fork(self, given: list[int]) -> int:
        child = fork()
        lifeline = given[0]
        if child == 0:
            os.setpgid(0, 0)
            self._prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for own in (self._orders, self._bell, self._ringer):
                own.close()
            for descriptor in (lifeline, *self._lifelines.values()):
                os.close(descriptor)
            return 0
        for descriptor in given[1:]:
            os.close(descriptor)
        self._lifelines[child], self._children[lifeline] = lifeline, child
        self._watched.register(lifeline, select.POLLIN)
        return child

    def _cut(self, lifeline: int) -> None:
        self._watched.unregister(lifeline)
        _kill_group(self._children.pop(lifeline))

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while news := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                lifeline = self._lifelines.pop(news.si_pid, None)
                if lifeline is not None:
                    _kill_group(news.si_pid)
                os.waitpid(news.si_pid, 0)
                if lifeline is not None:
                    self._tell_ending(lifeline, struct.pack("ii", news.si_code, news.si_status))

    def _tell_ending(self, lifeline: int, ending: bytes) -> None:
        if self._children.pop(lifeline, None):
            self._watched.unregister(lifeline)
        # Those that have left their ranks' groups must not live to see a restart.
        if not self._lifelines:
            _kill_descendants()
        with socket.socket(fileno=lifeline) as line, contextlib.suppress(OSError):
            line.send(ending, socket.MSG_NOSIGNAL)


def first_order(orders: socket.socket) -> dict[str, str]:
    """Waits for the variables of the first rank, and leaves its order to be served."""
    text = orders.recv(_ORDER_BYTES_MAX, socket.MSG_PEEK)
    if not text:
        os._exit(0)
    variables: dict[str, str] = json.loads(text)
    return variables


def fork_ranks(orders: socket.socket) -> tuple[int, int]:
    """Returns in each rank, with its socket and its file for stacks. Here it does not."""
    # Collecting would touch, and so copy, every page that the ranks share.
    gc.freeze()
    fork_server = _ForkServer(orders)
    order = fork_server.serve()
    if order is None:
        _kill_descendants()
        # Nobody need wait while the kernel takes this process apart.
        orders.shutdown(socket.SHUT_WR)
        os._exit(0)
    variables, (link, dumps, output, errors) = order
    os.environ.update(variables)
    for given, standard in ((output, 1), (errors, 2)):
        os.dup2(given, standard)
        os.close(given)
    _posting.read()
    return link, dumps
