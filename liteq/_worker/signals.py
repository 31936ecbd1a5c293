"""The signals that stop a blocking worker."""

import os
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from typing import Self


def obey_sigterm_as_first_process() -> None:
    """The kernel drops a signal for which PID 1 has no handler, as during a container's import."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if os.getpid() == 1 and in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _die)


def _die(number: int, frame: object = None) -> None:
    """Do what the signal does to a process that has no handler."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(0)  # Only PID 1 gets here. It holds no job, and an import could swallow SystemExit.


class Signals(ExitStack):
    """Owns SIGINT and SIGTERM while it is entered. Outside the main thread, it only waits."""

    def __enter__(self) -> Self:
        self._received: list[int] = []
        self._pid = os.getpid()
        self._reader, self._writer = map(self.enter_context, socket.socketpair())
        self._writer.setblocking(False)
        if threading.current_thread() is threading.main_thread():
            # Any thread may get the signal, and only the main one runs its handler, once awake.
            earlier_fd = signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
            self.callback(signal.set_wakeup_fd, earlier_fd)
            for number in (signal.SIGINT, signal.SIGTERM):
                earlier = signal.signal(number, self._record)
                self.callback(signal.signal, number, signal.SIG_DFL if earlier is None else earlier)
        return self

    def wait(self, timeout: float) -> bool:
        """Sleep until a signal, `wake` or the timeout. True once for each signal."""
        if not self._received:
            self._reader.settimeout(min(timeout, 60.0))
            with suppress(TimeoutError, BlockingIOError):
                self._reader.recv(4096)
        return bool(self._received and self._received.pop())

    def wake(self) -> None:
        with suppress(OSError):
            self._writer.send(b"!")

    def _record(self, number: int, frame: object) -> None:
        if os.getpid() == self._pid:
            self._received.append(number)
            self.wake()
        else:  # A job's forked child has inherited this handler, and must still die of the signal.
            _die(number)
