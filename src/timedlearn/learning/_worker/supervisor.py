"""The process that forks strict mode's workers and ends them.

It imports scikit-learn once, so a worker that was ended is replaced within milliseconds. It runs
no user code, so it stays responsive while a worker is stuck in native code, and ends every worker
as soon as the program that started it is gone, however that came about.

The program asks for a worker by sending two sockets: the worker's channel, and a lifeline. When
that is closed the worker's whole process group is killed, and its exit code is written back.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import selectors
import signal
import socket
import sys
import warnings
from typing import NoReturn

from timedlearn.learning._worker.service import serve

_PRELOADED = ("sklearn.ensemble", "sklearn.neighbors", "sklearn.pipeline", "sklearn.svm")
_PARENT_POLL_SECONDS = 0.2  # for when a fork of the program keeps its sockets open
_PR_SET_PDEATHSIG = 1


def main(control_fd: int, parent: int) -> NoReturn:
    for name in _PRELOADED:
        importlib.import_module(name)
    # This process runs no work, so any threads that its imports started are idle and hold no lock.
    warnings.filterwarnings("ignore", category=DeprecationWarning, module=__name__)
    gc.freeze()  # a collection in a worker would otherwise copy most of these pages
    control = socket.socket(fileno=control_fd)
    workers: dict[socket.socket, int] = {}
    selector = selectors.PollSelector()
    selector.register(control, selectors.EVENT_READ)
    try:
        while os.getppid() == parent:
            ready = [key.fileobj for key, _ in selector.select(_PARENT_POLL_SECONDS)]
            for lifeline in [lifeline for lifeline in workers if lifeline in ready]:
                selector.unregister(lifeline)
                with lifeline, contextlib.suppress(OSError):
                    lifeline.sendall(b"%d" % _end(workers.pop(lifeline)))
            if control in ready:
                fds = socket.recv_fds(control, 1, 2)[1]
                if not fds:
                    break
                channel, lifeline = (socket.socket(fileno=fd) for fd in fds)
                with channel:
                    workers[lifeline] = _fork(channel, [control, lifeline, *workers])
                selector.register(lifeline, selectors.EVENT_READ)
    finally:
        for pid in workers.values():
            _end(pid)
        os._exit(0)


def _fork(channel: socket.socket, others: list[socket.socket]) -> int:
    pid = os.fork()
    if pid:
        with contextlib.suppress(OSError):  # both sides do it, so that neither has to be first
            os.setpgid(pid, pid)
        return pid
    try:
        os.setpgid(0, 0)
        if sys.platform == "linux":  # in case the supervisor itself is killed
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for other in others:
            other.close()
        channel.set_inheritable(False)
        serve(channel)
    finally:
        os._exit(0)


def _end(pid: int) -> int:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
