"""Plan batches for a transformer that runs inside the step, where a padded token costs as much as a real one.

A text's sizes are its windows, its tokens, and then any others.
"""

from collections.abc import Iterator

import numpy as np

from protolens_jax.data.batches import Planned, bucket
from protolens_jax.text.ragged import round_up

_SPARE_SHARE, _SPARE_TOKENS = 0.02, 8192
"""The padding that is worth having fewer shapes to compile: a share of all tokens, or so many if that is more."""
_BATCHES_PER_POOL, _TOKENS_PER_TRAINING_ROW = 512, 4096
_WORTH_HALVING, _MOST_SPREAD = 64, 1.2
_FEWEST_TOKENS = 1024


def rung(tokens: np.ndarray) -> np.ndarray:
    """The length to which each is padded, on a ladder with four rungs to an octave."""
    step = bucket(np.maximum(tokens, 32)) // 8
    return np.maximum(-(-tokens // step) * step, 8)


def by_rung(sizes: np.ndarray) -> np.ndarray:
    """`sizes`, raised so that there are few shapes: one number of windows for each rung, and no low rungs."""
    rungs, members, counts = np.unique(rung(sizes[:, 1]), return_inverse=True, return_counts=True)
    added = rungs * np.cumsum(counts) - np.cumsum(rungs * counts)
    members = np.maximum(members, np.flatnonzero(added <= max(_SPARE_SHARE * sizes[:, 1].sum(), _SPARE_TOKENS))[-1])
    windows = np.zeros(len(rungs), np.int64)
    np.maximum.at(windows, members, sizes[:, 0])
    tokens = np.maximum(sizes[:, 1], rungs[members.min()])
    return np.column_stack([np.maximum.accumulate(windows)[members], tokens, sizes[:, 2:]])


def _planned(sizes: np.ndarray, indices: np.ndarray, rows: int) -> Planned:
    most = sizes[indices].max(axis=0)
    return Planned(indices, (rows, int(bucket(most[0])), int(rung(most[1])), *bucket(most[2:]).tolist()))


def plan_scoring_of_tokens(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """`plan_scoring`, longest first, so that only the last batch has empty rows. Less text gets smaller batches."""
    if not len(sizes):
        return
    budget = min(budget, max(int(bucket(sizes[:, 1].sum())) // 64, _FEWEST_TOKENS))
    order, most_rows = np.argsort(-sizes[:, 1], kind="stable"), 1 << (len(sizes) - 1).bit_length()
    sizes = by_rung(sizes)
    while len(order):
        rows = round_up(int(np.clip(budget // rung(sizes[order[0], 1]), 1, most_rows)), multiple)
        yield _planned(sizes, order[:rows], rows)
        order = order[rows:]


def _rows(tokens: np.ndarray, batch_size: int) -> int:
    """Fewer for very long texts, to bound memory, and for ones whose `tokens`, longest first, lie far apart."""
    rows = int(np.clip(batch_size * _TOKENS_PER_TRAINING_ROW // int(bucket(tokens[0])), 1, batch_size))
    while rows >= _WORTH_HALVING and tokens[0] > _MOST_SPREAD * tokens[:rows].sum() / rows:
        rows //= 2
    return rows


def plan_epoch_of_tokens(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """`plan_epoch`, with pools so large that the texts of a batch are of nearly one length."""
    order, step, plan = rng.permutation(len(sizes)), batch_size * _BATCHES_PER_POOL, []
    for pool in np.split(order, range(step, len(order), step)):
        pool = pool[np.argsort(-sizes[pool, 1], kind="stable")]
        while len(pool):
            rows = _rows(sizes[pool[:batch_size], 1], batch_size)
            plan.append(_planned(sizes, pool[:rows], round_up(rows, multiple)))
            pool = pool[rows:]
    return [plan[index] for index in rng.permutation(len(plan))]
