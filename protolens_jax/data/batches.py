"""Plan batches of similar length, so that few shapes are compiled and little is padding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from protolens_jax.text.ragged import round_up

_SHORTEST = 8
"""Texts are padded to at least this many windows, so that short ones share one compiled shape."""
_LONGEST_MERGED = 256
"""Buckets up to this length may be merged to save a compilation. Beyond it, the padding costs too much."""
_BATCHES_PER_POOL = 32
"""Texts are sorted by length within this many batches, which leaves the order nearly random."""
_FEW_TEXTS = 16
"""A call with at most this many texts gets small batches, so that it answers quickly."""
_MANY_TEXTS = 1000
"""Texts of one window get a shape of their own only among this many texts."""
_WINDOWS_PER_TRAINING_ROW = 1024
"""A batch of texts with more windows than this has fewer rows, which bounds its memory."""


class Planned(NamedTuple):
    """The texts of a batch, and its padded shape: rows, then a length for each size."""

    indices: np.ndarray
    shape: tuple[int, ...]


def bucket(sizes: np.ndarray) -> np.ndarray:
    """Round each size up to a power of two."""
    return np.where(sizes == 1, 1, 2 ** np.ceil(np.log2(np.maximum(sizes, _SHORTEST))).astype(np.int64))


def _mostly_single(sizes: np.ndarray) -> bool:
    """Say whether enough texts have a single window to be worth a compiled shape of their own."""
    return len(sizes) >= _MANY_TEXTS and bool(np.median(sizes[:, 0]) == 1)


def plan_scoring(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """Put every text in a batch of about `budget` windows, whose rows are a `multiple`."""
    padded_sizes = bucket(sizes if _mostly_single(sizes) else sizes.clip(2))
    shapes, groups = np.unique(padded_sizes, axis=0, return_inverse=True)
    if len(sizes) <= _FEW_TEXTS:
        budget //= 16
    for group, shape in enumerate(shapes.tolist()):
        members = np.flatnonzero(groups == group)
        rows = 1 if len(sizes) == 1 else max(budget // max(shape), 1)
        rows = round_up(rows, multiple)
        for start in range(0, len(members), rows):
            yield Planned(members[start : start + rows], (rows, *shape))


def with_few_window_shapes(sizes: np.ndarray, spare: float) -> np.ndarray:
    """Raise the shortest `sizes` to the next bucket, for as long as that adds under `spare` windows of padding."""
    if _mostly_single(sizes):
        return sizes
    buckets = bucket(sizes[:, 0])
    least = _SHORTEST
    while least < min(buckets.max(), _LONGEST_MERGED) and least * (buckets <= least).sum() < spare:
        least *= 2
    return np.column_stack([np.maximum(sizes[:, 0], least), sizes[:, 1:]])


def plan_epoch(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """Put every text in a batch, in random order. Which texts share a batch does not depend on `multiple`.

    Texts are sorted by length within pools of a few batches. Very long ones get smaller batches.
    """
    order = rng.permutation(len(sizes))
    plan = []
    step = batch_size * _BATCHES_PER_POOL
    for start in range(0, len(order), step):
        pool = order[start : start + step]
        pool = pool[np.argsort(-sizes[pool].max(axis=1), kind="stable")]
        while len(pool):
            longest = int(bucket(sizes[pool[0]]).max())
            rows = int(np.clip(batch_size * _WINDOWS_PER_TRAINING_ROW // longest, 1, batch_size))
            indices, pool = pool[:rows], pool[rows:]
            lengths = bucket(sizes[indices].max(axis=0)).tolist()
            plan.append(Planned(indices, (round_up(rows, multiple), *lengths)))
    return [plan[index] for index in rng.permutation(len(plan))]
