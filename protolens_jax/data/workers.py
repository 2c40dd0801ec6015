"""Share work that holds Python's lock among processes."""

import collections
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from loky import ProcessPoolExecutor

from protolens_jax.data.batches import Item, Result

_ONE_THREAD = {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_IDLE_SECONDS = 30
"""A worker ends after this long without work, so none outlives a parent that was killed."""
_IN_THIS_WORKER: dict[str, Any] = {}


def _start(tools: Any) -> None:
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
            self._pool = ProcessPoolExecutor(
                self._count, timeout=_IDLE_SECONDS, initializer=_start, initargs=(self._tools,), env=_ONE_THREAD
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
