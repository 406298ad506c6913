"""Handles on strict mode's worker processes, which are kept between fits.

Every wait here passes a checkpoint each few milliseconds, so an enforced deadline or Ctrl-C ends
it whatever state the worker is in. The other side is `supervisor`.
"""

import atexit
import contextlib
import io
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from types import ModuleType
from typing import Any

from timedlearn._runtime import checkpoint

_POLL_SECONDS = 0.004
_LAST_WORDS_SECONDS = 0.03  # how long to wait for the exit code of a worker that died
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from timedlearn.learning._worker.supervisor import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]))"
)


class _Replies(io.RawIOBase):
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            checkpoint()
            with contextlib.suppress(TimeoutError):
                if count := self._channel.recv_into(buffer):
                    return count
                raise ConnectionResetError


class Worker:
    """One worker process. Sending and reading raise ConnectionError if it has died."""

    def __init__(self, control: socket.socket) -> None:
        self._channel, far_channel = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        with far_channel, far_lifeline:
            socket.send_fds(control, [b"w"], [far_channel.fileno(), far_lifeline.fileno()])
        self._channel.settimeout(_POLL_SECONDS)
        self.replies = io.BufferedReader(_Replies(self._channel))
        self.imports: dict[str, object] = {}  # this process's, when the worker was last used

    def send(self, message: bytes) -> None:
        rest = memoryview(message)
        while rest:
            try:
                rest = rest[self._channel.send(rest) :]
            except TimeoutError:
                checkpoint()

    def is_alive(self) -> bool:
        """Ask an idle worker, whose channel holds nothing unless it has closed."""
        self._channel.setblocking(False)
        try:
            self._channel.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            self._channel.settimeout(_POLL_SECONDS)
        return False

    def cause_of_death(self) -> str:
        try:
            self._lifeline.settimeout(_LAST_WORDS_SECONDS)
            self._lifeline.shutdown(socket.SHUT_WR)
            code = int(self._lifeline.recv(16))
            return f"signal {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
        except (OSError, ValueError):
            return "no exit code"

    def end(self) -> None:
        """Have the process killed, without waiting for it."""
        self._channel.close()
        self._lifeline.close()


def _imports() -> dict[str, object]:
    """Return each module's spec, which a reload replaces. A lazy module is left unloaded."""
    modules = sys.modules.copy().items()
    return {name: vars(each).get("__spec__") for name, each in modules if type(each) is ModuleType}


def _any_reloaded(earlier: dict[str, object]) -> bool:
    return any(earlier.get(name, spec) is not spec for name, spec in _imports().items())


class _Workers:
    """This process's supervisor, started on first use, and its idle workers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._all: weakref.WeakSet[Worker] = weakref.WeakSet()
        self._supervisor: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def acquire(self) -> Worker:
        with self._lock:
            while self._idle:
                worker = self._idle.pop()
                if worker.is_alive() and not _any_reloaded(worker.imports):
                    return worker
                worker.end()
            try:
                worker = Worker(self._control())
            except ConnectionError:  # the supervisor was killed
                self._stop()
                worker = Worker(self._control())
            self._all.add(worker)
            return worker

    def release(self, worker: Worker) -> None:
        worker.imports = _imports()
        with self._lock:
            self._idle.append(worker)

    def _control(self) -> socket.socket:
        if self._supervisor is None:
            control, far = socket.socketpair()
            with far:
                arguments = [far.fileno(), os.getpid(), *sys.path]
                # A group of its own: Ctrl-C is for this process to answer. A new session would also
                # leave its scheduling group on Linux, and with it any priority that it was given.
                process = subprocess.Popen(
                    [sys.executable, "-c", _BOOT, *map(str, arguments)],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[far.fileno()],
                    process_group=0,
                )
            self._supervisor = process, control
        return self._supervisor[1]

    def _stop(self) -> None:
        for worker in list(self._all):
            worker.end()
        self._idle = []
        if self._supervisor is not None:
            (process, control), self._supervisor = self._supervisor, None
            control.close()
            try:
                process.wait(0.2)  # in a fork, where it is no child, this returns at once
            except subprocess.TimeoutExpired:  # still importing
                process.kill()
                process.wait()

    def _after_fork(self) -> None:
        self._lock = threading.Lock()
        self._stop()


workers = _Workers()
atexit.register(workers._stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=workers._after_fork)
