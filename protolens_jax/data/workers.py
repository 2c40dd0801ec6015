"""Share work that holds Python's lock among processes."""

import collections
import contextlib
import itertools
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from protolens_jax.runtime.errors import ProtoLensError

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_FOR_EACH = 2
"""A worker has an item in hand and another waiting. No more are read ahead, which bounds the memory."""
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "32000000", "MALLOC_TRIM_THRESHOLD_": "200000000"}
"""Otherwise glibc gives each item's arrays back to the system, and asks for them again for the next."""
_QUIET_TRACKER = "ignore:resource_tracker"
"""After Ctrl-C, a helper process removes the pool's semaphores, and would warn that it had to."""
_IN_THIS_WORKER: dict[str, Any] = {}
_ALLOWED = threading.Event()


@contextlib.contextmanager
def allowing_processes() -> Iterator[None]:
    """Let work start processes within the block. A command does so, and a call from a user's program never does."""
    _ALLOWED.set()
    try:
        yield
    finally:
        _ALLOWED.clear()


def processes_are_allowed() -> bool:
    return _ALLOWED.is_set()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _start(tools: bytes, parent: int) -> None:
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()  # A parent that is killed cannot say so.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all processes, and the parent answers it.
    _IN_THIS_WORKER["tools"] = pickle.loads(tools)


def _work(method: Callable[[Any, Item], Result], item: Item) -> Result:
    return method(_IN_THIS_WORKER["tools"], item)


def _results(ahead: collections.deque[Future[Result]], later: Iterator[Future[Result]]) -> Iterator[Result]:
    while ahead:
        ahead.extend(itertools.islice(later, 1))
        yield ahead.popleft().result()


class Workers:
    """A pool of `count` processes that each hold a copy of `tools`. With none, the work is done in this process.

    They are started afresh, since JAX does not survive a fork, and do not import the user's script.
    """

    def __init__(self, tools: Any, count: int) -> None:
        self._tools, self._count = tools, count

    def __enter__(self) -> "Workers":
        if self._count:
            from loky import ProcessPoolExecutor  # Most commands start without it.

            if _QUIET_TRACKER not in sys.warnoptions:  # Only child processes read this list from now on.
                sys.warnoptions.append(_QUIET_TRACKER)
            tools = pickle.dumps(self._tools)  # Otherwise each worker must finish its imports before the next starts.
            self._pool = ProcessPoolExecutor(
                self._count, initializer=_start, initargs=(tools, os.getpid()), env=_ONE_THREAD | _KEEPING_MEMORY
            )
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._count:
            self._pool.shutdown(kill_workers=error is not None)
        if isinstance(error, BrokenExecutor):
            raise ProtoLensError(
                "A worker process ended before its work was done, perhaps for lack of memory. "
                "Run the command again with more memory or fewer cores."
            ) from error

    def map(self, method: Callable[[Any, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`method(tools, item)` for each item, in order. Workers begin at once, and keep a few items ahead."""
        if not self._count:
            return (method(self._tools, item) for item in items)
        submitted = (self._pool.submit(_work, method, item) for item in items)
        ahead = collections.deque(itertools.islice(submitted, ITEMS_FOR_EACH * self._count))
        return _results(ahead, submitted)
