"""Plan batches of similar length, so that few shapes are compiled and little is padding."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from protolens_jax.text.ragged import Item, round_up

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

Result = TypeVar("Result")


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
    shapes, groups = np.unique(bucket(sizes if _mostly_single(sizes) else sizes.clip(2)), axis=0, return_inverse=True)
    for group, shape in enumerate(shapes.tolist()):
        members = np.flatnonzero(groups == group)
        few = len(sizes) <= _FEW_TEXTS
        rows = round_up(1 if len(sizes) == 1 else max(budget // (16 if few else 1) // max(shape), 1), multiple)
        for start in range(0, len(members), rows):
            yield Planned(members[start : start + rows], (rows, *shape))


def with_few_window_shapes(sizes: np.ndarray, spare: float) -> np.ndarray:
    """Raise the shortest `sizes` to the next bucket, for as long as that adds under `spare` windows of padding."""
    if _mostly_single(sizes):
        return sizes
    buckets, least = bucket(sizes[:, 0]), _SHORTEST
    while least < min(buckets.max(), _LONGEST_MERGED) and least * (buckets <= least).sum() < spare:
        least *= 2
    return np.column_stack([np.maximum(sizes[:, 0], least), sizes[:, 1:]])


def plan_epoch(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """Put every text in a batch, in random order. Which texts share a batch does not depend on `multiple`.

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
    """Apply `load` to each item in a thread, which works up to `depth` items ahead."""
    with ThreadPoolExecutor(1) as pool:
        ahead: collections.deque[Future[Result]] = collections.deque()
        for item in items:
            ahead.append(pool.submit(load, item))
            if len(ahead) > depth:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


# Plan batches for a transformer that runs inside the step, where a padded token costs as much as a real one.

_SPARE_SHARE = 0.02
"""To compile fewer shapes, this share of all tokens may be padding."""
_SPARE_TOKENS = 8192
"""Or this many tokens may, if that is more."""
_TOKEN_BATCHES_PER_POOL = 512
"""Texts are sorted by length within this many batches. Padding is costly here, so the pools are large."""
_TOKENS_PER_TRAINING_ROW = 4096
"""A batch of texts with more tokens than this has fewer rows, which bounds its memory."""
_WORTH_HALVING = 64
"""A batch of at least this many rows is halved if its texts differ much in length."""
_MOST_SPREAD = 1.2
"""They differ much if the longest has this many times the tokens of the average."""
_FEWEST_TOKENS = 1024
"""A smaller batch would be mostly overhead."""


def padded_length(tokens: np.ndarray) -> np.ndarray:
    """Round each length up to one of four sizes per doubling."""
    step = bucket(np.maximum(tokens, 32)) // 8
    return np.maximum(-(-tokens // step) * step, 8)


def with_few_token_shapes(sizes: np.ndarray) -> np.ndarray:
    """Raise `sizes` so that few shapes remain: one number of windows for each padded length, and no very short
    lengths.
    """
    lengths, members, counts = np.unique(padded_length(sizes[:, 1]), return_inverse=True, return_counts=True)
    added = lengths * np.cumsum(counts) - np.cumsum(lengths * counts)
    members = np.maximum(members, np.flatnonzero(added <= max(_SPARE_SHARE * sizes[:, 1].sum(), _SPARE_TOKENS))[-1])
    windows = np.zeros(len(lengths), np.int64)
    np.maximum.at(windows, members, sizes[:, 0])
    tokens = np.maximum(sizes[:, 1], lengths[members.min()])
    return np.column_stack([np.maximum.accumulate(windows)[members], tokens, sizes[:, 2:]])


def _planned(sizes: np.ndarray, indices: np.ndarray, rows: int) -> Planned:
    most = sizes[indices].max(axis=0)
    return Planned(indices, (rows, int(bucket(most[0])), int(padded_length(most[1])), *bucket(most[2:]).tolist()))


def plan_scoring_of_tokens(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """Plan as `plan_scoring` does, but longest first, so that only the last batch has empty rows."""
    if not len(sizes):
        return
    budget = min(budget, max(int(bucket(sizes[:, 1].sum())) // 64, _FEWEST_TOKENS))
    order, most_rows = np.argsort(-sizes[:, 1], kind="stable"), 1 << (len(sizes) - 1).bit_length()
    sizes = with_few_token_shapes(sizes)
    while len(order):
        rows = round_up(int(np.clip(budget // padded_length(sizes[order[0], 1]), 1, most_rows)), multiple)
        yield _planned(sizes, order[:rows], rows)
        order = order[rows:]


def _rows(tokens: np.ndarray, batch_size: int) -> int:
    """Choose the rows of the next batch. There are fewer for very long texts, and for texts whose lengths lie far
    apart.
    """
    rows = int(np.clip(batch_size * _TOKENS_PER_TRAINING_ROW // int(bucket(tokens[0])), 1, batch_size))
    while rows >= _WORTH_HALVING and tokens[0] > _MOST_SPREAD * tokens[:rows].sum() / rows:
        rows //= 2
    return rows


def plan_epoch_of_tokens(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """Plan as `plan_epoch` does, with pools so large that the texts of a batch are of nearly one length."""
    order, step, plan = rng.permutation(len(sizes)), batch_size * _TOKEN_BATCHES_PER_POOL, []
    for pool in np.split(order, range(step, len(order), step)):
        pool = pool[np.argsort(-sizes[pool, 1], kind="stable")]
        while len(pool):
            rows = _rows(sizes[pool[:batch_size], 1], batch_size)
            plan.append(_planned(sizes, pool[:rows], round_up(rows, multiple)))
            pool = pool[rows:]
    return [plan[index] for index in rng.permutation(len(plan))]
