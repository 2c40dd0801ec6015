"""End a command at once on Ctrl-C or SIGTERM, even while its main thread is inside a compiler."""

import contextlib
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterator

from protolens_jax.data.files import abandon

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _left_to_the_watcher(*_: object) -> None:
    """Do nothing. Python runs a handler only between two steps of the main thread, which can be seconds away."""


def _watch(woken: socket.socket) -> None:
    while received := woken.recv(1):
        if signal.getsignal(received[0]) is _left_to_the_watcher:  # Training and the server may have set their own.
            abandon()
            for child in multiprocessing.active_children():
                child.terminate()
            with contextlib.suppress(OSError):
                os.write(2, b"\nInterrupted.\n")
            os._exit(128 + received[0])


@contextlib.contextmanager
def ending_on_signals() -> Iterator[None]:
    """Let a thread watch for the signals, and end the process when one comes."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    watcher = threading.Thread(target=_watch, args=[woken], daemon=True)
    watcher.start()
    former_waker = signal.set_wakeup_fd(waker.fileno())
    heeded = [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
    former = {number: signal.signal(number, _left_to_the_watcher) for number in heeded}
    try:
        yield
    finally:
        signal.set_wakeup_fd(former_waker)
        waker.shutdown(socket.SHUT_WR)
        watcher.join()
        for number, handler in former.items():
            signal.signal(number, handler)
        woken.close()
        waker.close()
