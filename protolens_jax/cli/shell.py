"""How every command meets the shell: one plain message for a fault, and notices on stderr."""

import argparse
import contextlib
import errno
import gc
import io
import multiprocessing
import os
import re
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from protolens_jax.data.files import abandon
from protolens_jax.data.modes import private_folder
from protolens_jax.data.workers import allowing_processes
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, StoppedError
from protolens_jax.runtime.visible import visible

# End a command at once on Ctrl-C or SIGTERM, even while its main thread is inside a compiler.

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
    """End the process at once on Ctrl-C or SIGTERM, even while its main thread is inside a compiler."""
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


# Messages, notices and the exit status.

_DAMAGED = r"Error reading persistent compilation cache entry for '([\w.-]+)'"
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""Importing and tracing make millions of objects that last. At Python's default, looking among them for garbage takes a
quarter of a command's start."""


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the whole usage, and takes no abbreviated flags."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
        super().__init__(*args, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {visible(message)}. See `{self.prog} --help`.\n")


def say(message: str) -> None:
    print(visible(message), file=sys.stderr)


def keep_compiled_code(cache_dir: str = "") -> None:
    """Turn on JAX's persistent compilation cache in the cache folder, unless the user has set one up."""
    from protolens_jax.encoders.cache import cache_folder

    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        try:
            folder = private_folder(cache_folder(cache_dir) / "compiled")
        except OSError:  # A saved model must also work for a user who has nowhere to write.
            return
        for name, value in {
            "jax_compilation_cache_dir": str(folder),
            "jax_persistent_cache_min_compile_time_secs": 0.1,
        }.items():
            if "jax" in sys.modules:
                sys.modules["jax"].config.update(name, value)
            else:  # Most models predict without it, and it reads this if it is imported later.
                os.environ[name.upper()] = str(value)


def _drop_compiled(name: str) -> None:
    """Delete a damaged entry of the compilation cache. JAX would compile again each time, and never replace it."""
    import jax

    with contextlib.suppress(OSError):
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{name}-*"):
            entry.unlink()


def run_command(command: Callable[[], None]) -> int:
    """Run `command` and return the exit status."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings(), ending_on_signals(), allowing_processes():
        show_others = warnings.showwarning

        def show(message: Any, category: type[Warning], *rest: Any) -> None:
            if category is ProtoLensWarning:
                say(f"Notice: {message}")
            elif damaged := re.match(_DAMAGED, str(message)):
                _drop_compiled(damaged[1])
            else:
                show_others(message, category, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("always", ProtoLensWarning)
        warnings.filterwarnings("always", _DAMAGED)
        try:
            command()
            sys.stdout.flush()
        except BrokenPipeError:  # As when piped into `head`. Python would complain again on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ProtoLensError, OSError) as error:
            full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
            say(f"Error: {'The disk is full. Free some space and run the same command again.' if full else error}")
            return 1
        except StoppedError as stop:
            say(str(stop))
            return 128 + signal.SIGTERM
        except KeyboardInterrupt:
            say("Interrupted.")
            return 128 + signal.SIGINT
    return 0
