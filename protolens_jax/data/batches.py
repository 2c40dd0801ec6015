"""Plan batches of similar length, so that few shapes are compiled and little is padding."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from protolens_jax.text.batches import Item
from protolens_jax.text.ragged import round_up

_SHORTEST, _LONGEST_MERGED = 8, 256
_BATCHES_PER_POOL, _FEW_TEXTS, _MANY_TEXTS = 32, 16, 1000
_WINDOWS_PER_TRAINING_ROW = 1024

Result = TypeVar("Result")


class Planned(NamedTuple):
    """The texts of a batch, and its padded shape: rows, then a length for each size."""

    indices: np.ndarray
    shape: tuple[int, ...]


def bucket(sizes: np.ndarray) -> np.ndarray:
    """The power of two to which each size is padded."""
    return np.where(sizes == 1, 1, 2 ** np.ceil(np.log2(np.maximum(sizes, _SHORTEST))).astype(np.int64))


def _mostly_single(sizes: np.ndarray) -> bool:
    """Only then is a single window worth a shape of its own."""
    return len(sizes) >= _MANY_TEXTS and bool(np.median(sizes[:, 0]) == 1)


def plan_scoring(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """Every text once, in batches of about `budget` windows whose rows are a `multiple`. A few get smaller ones."""
    shapes, groups = np.unique(bucket(sizes if _mostly_single(sizes) else sizes.clip(2)), axis=0, return_inverse=True)
    for group, shape in enumerate(shapes.tolist()):
        members = np.flatnonzero(groups == group)
        few = len(sizes) <= _FEW_TEXTS
        rows = round_up(1 if len(sizes) == 1 else max(budget // (16 if few else 1) // max(shape), 1), multiple)
        for start in range(0, len(members), rows):
            yield Planned(members[start : start + rows], (rows, *shape))


def lengthened(sizes: np.ndarray, spare: float) -> np.ndarray:
    """`sizes` with the shortest buckets merged upwards, for as long as each merge pads under `spare` windows."""
    if _mostly_single(sizes):
        return sizes
    buckets, least = bucket(sizes[:, 0]), _SHORTEST
    while least < min(buckets.max(), _LONGEST_MERGED) and least * (buckets <= least).sum() < spare:
        least *= 2
    return np.column_stack([np.maximum(sizes[:, 0], least), sizes[:, 1:]])


def plan_epoch(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """Every text once, shuffled. Which texts share a batch does not depend on `multiple`.

    Texts are sorted by length within pools of a few batches. Very long ones get smaller batches.
    """
    order, plan = rng.permutation(len(sizes)), []
    step = batch_size * _BATCHES_PER_POOL
    for start in range(0, len(order), step):
        pool = order[start : start + step]
        pool = pool[np.argsort(-sizes[pool].max(axis=1), kind="stable")]
        while len(pool):
            longest = int(bucket(sizes[pool[0]]).max())
            rows = int(np.clip(batch_size * _WINDOWS_PER_TRAINING_ROW // longest, 1, batch_size))
            indices, pool = pool[:rows], pool[rows:]
            plan.append(Planned(indices, (round_up(rows, multiple), *bucket(sizes[indices].max(axis=0)).tolist())))
    return [plan[index] for index in rng.permutation(len(plan))]


def prefetched(load: Callable[[Item], Result], items: Iterable[Item], depth: int) -> Iterator[Result]:
    """`map(load, items)`, with a thread working up to `depth` items ahead."""
    with ThreadPoolExecutor(1) as pool:
        ahead: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            ahead.append(pool.submit(load, item))
            if len(ahead) > depth:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
