"""Work on many texts a run at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def chunks(items: Iterable[Item], max_items: int, max_size: int, size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Group items into consecutive runs of up to `max_items`. A run also ends once its sizes reach `max_size`."""
    chunk: list[Item] = []
    total = 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if len(chunk) >= max_items or total >= max_size:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def batches(texts: Iterable[str], characters: int = 1_000_000) -> Iterator[list[str]]:
    """Group texts into runs that are large enough to cut efficiently, and small enough for memory."""
    return chunks(texts, characters, characters, len)
