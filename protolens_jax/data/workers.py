"""Share work that holds Python's lock among processes."""

import collections
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from loky import ProcessPoolExecutor

from protolens_jax.data.batches import Result
from protolens_jax.text.batches import Item

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_QUIET_TRACKER = "ignore:resource_tracker"
"""After Ctrl-C, a helper process removes the pool's semaphores, and would warn that it had to."""
_IN_THIS_WORKER: dict[str, Any] = {}


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _start(tools: Any, parent: int) -> None:
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()  # A parent that is killed cannot say so.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all processes, and the parent answers it.
    _IN_THIS_WORKER["tools"] = tools


def _work(method: Callable[[Any, Item], Result], item: Item) -> Result:
    return method(_IN_THIS_WORKER["tools"], item)


class Workers:
    """`count` processes that each hold a copy of `tools`. With none, the work is done in this one.

    They are started afresh, since JAX does not survive a fork, and do not import the user's script.
    """

    def __init__(self, tools: Any, count: int) -> None:
        self._tools, self._count = tools, count

    def __enter__(self) -> "Workers":
        if self._count:
            if _QUIET_TRACKER not in sys.warnoptions:  # Only child processes read this list from now on.
                sys.warnoptions.append(_QUIET_TRACKER)
            self._pool = ProcessPoolExecutor(
                self._count, initializer=_start, initargs=(self._tools, os.getpid()), env=_ONE_THREAD
            )
        return self

    def __exit__(self, *_: object) -> None:
        if self._count:
            self._pool.shutdown()

    def map(self, method: Callable[[Any, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`method(tools, item)` for each item, in order, and only a few items ahead of the caller."""
        if not self._count:
            yield from (method(self._tools, item) for item in items)
            return
        ahead: collections.deque[Any] = collections.deque()
        for item in items:
            ahead.append(self._pool.submit(_work, method, item))
            if len(ahead) > 2 * self._count:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
