"""Sequences of unequal length, laid end to end in one array."""

import itertools
from collections.abc import Sequence, Sized

import numpy as np


def lengths(items: Sequence[Sized]) -> np.ndarray:
    return np.fromiter(map(len, items), np.intp, len(items))


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every `range(start, start + size)`, and which of the ranges it is from."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners], owners


def split(values: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """The stretches of `values` from each edge to the next."""
    return [values[start:stop] for start, stop in itertools.pairwise(edges.tolist())]


def longest_first(sizes: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """An order in which to step through all sequences at once, and how many of them reach each step."""
    return np.argsort(-sizes, kind="stable"), (len(sizes) - np.cumsum(np.bincount(sizes))[:-1]).tolist()


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def padded(values: np.ndarray, rows: int) -> np.ndarray:
    """`values`, then zeros up to `rows`."""
    return np.concatenate([values, np.zeros((rows - len(values), *values.shape[1:]), values.dtype)])
