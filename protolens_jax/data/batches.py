"""Plan batches of similar length, so that few shapes are compiled and little is padding.

A text's sizes are its windows and, where a transformer runs in the step, its tokens and then any others.
"""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

_SHORTEST, _LONGEST_MERGED = 8, 256
_BATCHES_PER_POOL, _BATCHES_OF_TOKENS_PER_POOL, _FEW_TEXTS = 32, 512, 16
_SPARE_SHARE, _SPARE_TOKENS = 0.02, 8192
"""The padding that is worth having fewer shapes to compile: a share of all tokens, or so many if that is more."""
_FEWEST_TOKENS = 1024
_WINDOWS_PER_TRAINING_ROW, _TOKENS_PER_TRAINING_ROW = 1024, 4096
_WORTH_HALVING, _MOST_SPREAD = 64, 1.2

Item = TypeVar("Item")
Result = TypeVar("Result")


class Planned(NamedTuple):
    """The texts of a batch, and its padded shape: rows, then a length for each size."""

    indices: np.ndarray
    shape: tuple[int, ...]


def bucket(sizes: np.ndarray) -> np.ndarray:
    """The power of two to which each size is padded."""
    return 2 ** np.ceil(np.log2(np.maximum(sizes, _SHORTEST))).astype(np.int64)


def rung(sizes: np.ndarray) -> np.ndarray:
    """A length on a finer ladder, with four rungs to an octave, for tokens: padding them costs a transformer's work."""
    step = bucket(np.maximum(sizes, 4 * _SHORTEST)) // 8
    return np.maximum(-(-sizes // step) * step, _SHORTEST)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _padded_sizes(sizes: np.ndarray) -> list[int]:
    most = sizes.max(axis=0)
    return [int((rung if column == 1 else bucket)(size)) for column, size in enumerate(most)]


def _by_rung(sizes: np.ndarray) -> np.ndarray:
    """Sizes with tokens, raised so that there are few shapes: one number of windows for a rung, and no low rungs."""
    rungs, members, counts = np.unique(rung(sizes[:, 1]), return_inverse=True, return_counts=True)
    added = rungs * np.cumsum(counts) - np.cumsum(rungs * counts)
    members = np.maximum(members, np.flatnonzero(added <= max(_SPARE_SHARE * sizes[:, 1].sum(), _SPARE_TOKENS))[-1])
    windows = np.zeros(len(rungs), np.int64)
    np.maximum.at(windows, members, sizes[:, 0])
    tokens = np.maximum(sizes[:, 1], rungs[members.min()])
    return np.column_stack([np.maximum.accumulate(windows)[members], tokens, sizes[:, 2:]])


def _plan_tokens(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """Longest first, so that only the last batch has empty rows. Less text gets smaller batches."""
    budget = min(budget, max(int(bucket(sizes[:, 1].sum())) // 64, _FEWEST_TOKENS))
    order, most_rows = np.argsort(-sizes[:, 1], kind="stable"), 1 << (len(sizes) - 1).bit_length()
    sizes = _by_rung(sizes)
    while len(order):
        rows = round_up(int(np.clip(budget // rung(sizes[order[0], 1]), 1, most_rows)), multiple)
        indices, order = order[:rows], order[rows:]
        yield Planned(indices, (rows, *_padded_sizes(sizes[indices])))


def plan_scoring(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """Every text once, in batches of about `budget` windows whose rows are a `multiple`. A few get smaller ones."""
    if sizes.shape[1] > 1 and len(sizes):
        yield from _plan_tokens(sizes, budget, multiple)
        return
    buckets, few = bucket(sizes[:, 0]), len(sizes) <= _FEW_TEXTS
    for length in np.unique(buckets).tolist():
        members = np.flatnonzero(buckets == length)
        rows = round_up(1 if len(sizes) == 1 else max(budget // (16 if few else 1) // length, 1), multiple)
        for start in range(0, len(members), rows):
            yield Planned(members[start : start + rows], (rows, length))


def lengthened(sizes: np.ndarray, spare: float) -> np.ndarray:
    """`sizes` with the shortest buckets merged upwards, for as long as each merge pads under `spare` windows."""
    if sizes.shape[1] > 1:
        return _by_rung(sizes)
    buckets, least = bucket(sizes[:, 0]), _SHORTEST
    while least < min(buckets.max(), _LONGEST_MERGED) and least * (buckets <= least).sum() < spare:
        least *= 2
    return np.maximum(sizes, least)


def _rows(lengths: np.ndarray, batch_size: int, *, tokens: bool) -> int:
    """Fewer for very long texts, to bound memory, and for tokens whose `lengths`, longest first, lie far apart."""
    most = _TOKENS_PER_TRAINING_ROW if tokens else _WINDOWS_PER_TRAINING_ROW
    rows = int(np.clip(batch_size * most // int(bucket(lengths[0])), 1, batch_size))
    while tokens and rows >= _WORTH_HALVING and lengths[0] > _MOST_SPREAD * lengths[:rows].sum() / rows:
        rows //= 2
    return rows


def plan_epoch(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """Every text once, shuffled. Which texts share a batch does not depend on `multiple`.

    Texts are sorted by length within pools of batches.
    """
    order, tokens, plan = rng.permutation(len(sizes)), sizes.shape[1] > 1, []
    lengths, step = sizes[:, int(tokens)], batch_size * (_BATCHES_OF_TOKENS_PER_POOL if tokens else _BATCHES_PER_POOL)
    for start in range(0, len(order), step):
        pool = order[start : start + step]
        pool = pool[np.argsort(-lengths[pool], kind="stable")]
        while len(pool):
            rows = _rows(lengths[pool[:batch_size]], batch_size, tokens=tokens)
            indices, pool = pool[:rows], pool[rows:]
            plan.append(Planned(indices, (round_up(rows, multiple), *_padded_sizes(sizes[indices]))))
    return [plan[index] for index in rng.permutation(len(plan))]


def chunks(
    items: Iterable[Item], max_items: int, max_size: int, size: Callable[[Item], int]
) -> Iterator[Sequence[Item]]:
    """Consecutive runs of items, so that memory does not grow with their number."""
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
