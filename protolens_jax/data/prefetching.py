"""Prepare the next few items in a thread, while the device works on the last."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from protolens_jax.text.chunks import Item

Result = TypeVar("Result")


def prefetched(load: Callable[[Item], Result], items: Iterable[Item], depth: int) -> Iterator[Result]:
    """Apply `load` to each item in a thread, which works up to `depth` items ahead."""
    with ThreadPoolExecutor(1) as pool:
        ahead: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            ahead.append(pool.submit(load, item))
            if len(ahead) > depth:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
