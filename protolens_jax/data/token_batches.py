"""Plan batches for a transformer that runs inside the step, where a padded token costs as much as a real one."""

from collections.abc import Iterator

import numpy as np

from protolens_jax.data.batches import Planned, bucket
from protolens_jax.text.ragged import round_up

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
    """Raise `sizes` so that few shapes remain: one number of windows for each padded length, and none very short."""
    lengths, members, counts = np.unique(padded_length(sizes[:, 1]), return_inverse=True, return_counts=True)
    padding_up_to = lengths * np.cumsum(counts) - np.cumsum(lengths * counts)
    spare = max(_SPARE_SHARE * sizes[:, 1].sum(), _SPARE_TOKENS)
    shortest_kept = np.flatnonzero(padding_up_to <= spare)[-1]
    members = np.maximum(members, shortest_kept)
    windows = np.zeros(len(lengths), np.int64)
    np.maximum.at(windows, members, sizes[:, 0])
    tokens = np.maximum(sizes[:, 1], lengths[members.min()])
    return np.column_stack([np.maximum.accumulate(windows)[members], tokens, sizes[:, 2:]])


def _plan_batch(sizes: np.ndarray, indices: np.ndarray, rows: int) -> Planned:
    most = sizes[indices].max(axis=0)
    n_windows = int(bucket(most[0]))
    n_tokens = int(padded_length(most[1]))
    further_sizes = bucket(most[2:]).tolist()
    return Planned(indices, (rows, n_windows, n_tokens, *further_sizes))


def plan_scoring_of_tokens(sizes: np.ndarray, budget: int, multiple: int) -> Iterator[Planned]:
    """Plan as `plan_scoring` does, but longest first, so that only the last batch has empty rows."""
    if not len(sizes):
        return
    all_tokens = int(bucket(sizes[:, 1].sum()))
    budget = min(budget, max(all_tokens // 64, _FEWEST_TOKENS))
    order = np.argsort(-sizes[:, 1], kind="stable")
    most_rows = 2 ** (len(sizes) - 1).bit_length()
    sizes = with_few_token_shapes(sizes)
    while len(order):
        fitting = budget // padded_length(sizes[order[0], 1])
        rows = round_up(int(np.clip(fitting, 1, most_rows)), multiple)
        yield _plan_batch(sizes, order[:rows], rows)
        order = order[rows:]


def _choose_rows(tokens: np.ndarray, batch_size: int) -> int:
    """Choose the rows of the next batch. There are fewer for very long texts, and for lengths that lie far apart."""
    rows = int(np.clip(batch_size * _TOKENS_PER_TRAINING_ROW // int(bucket(tokens[0])), 1, batch_size))
    while rows >= _WORTH_HALVING and tokens[0] > _MOST_SPREAD * tokens[:rows].sum() / rows:
        rows //= 2
    return rows


def plan_epoch_of_tokens(sizes: np.ndarray, batch_size: int, multiple: int, rng: np.random.Generator) -> list[Planned]:
    """Plan as `plan_epoch` does, with pools so large that the texts of a batch are of nearly one length."""
    order = rng.permutation(len(sizes))
    step = batch_size * _TOKEN_BATCHES_PER_POOL
    plan = []
    for pool in np.split(order, range(step, len(order), step)):
        pool = pool[np.argsort(-sizes[pool, 1], kind="stable")]
        while len(pool):
            rows = _choose_rows(sizes[pool[:batch_size], 1], batch_size)
            plan.append(_plan_batch(sizes, pool[:rows], round_up(rows, multiple)))
            pool = pool[rows:]
    return [plan[index] for index in rng.permutation(len(plan))]
