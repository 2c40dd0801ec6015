"""Sequences of unequal length, laid end to end in one array."""

import itertools
from collections.abc import Iterator, Sequence, Sized

import numpy as np


def lengths(items: Sequence[Sized]) -> np.ndarray:
    return np.fromiter(map(len, items), np.intp, len(items))


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `range(start, start + size)` for each start and size. Also say which range each number is from."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners], owners


def spread(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + size)` for each start and size."""
    numbers = np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    numbers += np.arange(len(numbers))
    return numbers


def split(values: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """The stretches of `values` from each edge to the next."""
    return [values[start:stop] for start, stop in itertools.pairwise(edges.tolist())]


def longest_first(sizes: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Order sequences from the longest, and count those that reach each step. A loop can then advance all at once."""
    order = np.argsort(-sizes, kind="stable")
    n_ended = np.cumsum(np.bincount(sizes))[:-1]
    return order, (len(sizes) - n_ended).tolist()


def blocks_of_one_size(sizes: np.ndarray, room: int) -> Iterator[tuple[int, np.ndarray]]:
    """Group the sequences that are not empty into blocks of about `room` items. Yield each one's size and places."""
    narrow = sizes.astype(np.min_scalar_type(sizes.max(initial=0)))  # NumPy sorts narrow integers in linear time.
    order = np.argsort(narrow, kind="stable")
    edges = np.cumsum(np.bincount(sizes)).tolist()
    for size, (first, stop) in enumerate(itertools.pairwise(edges), 1):
        rows = max(room // size, 1)
        for start in range(first, stop, rows):
            yield size, order[start : min(start + rows, stop)]


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def padded(values: np.ndarray, rows: int) -> np.ndarray:
    """Append zeros to `values` until it has `rows` rows."""
    return np.concatenate([values, np.zeros((rows - len(values), *values.shape[1:]), values.dtype)])
