"""Which rows each epoch trains on, and in what batches. A plan follows from the seed and the epoch alone."""

from collections.abc import Callable

import numpy as np

from protolens_jax.data.batches import Planned, bucket, plan_epoch, with_few_window_shapes
from protolens_jax.data.token_batches import plan_epoch_of_tokens, with_few_token_shapes
from protolens_jax.inference.scorers import in_tokens
from protolens_jax.training.task import Task

EpochPlanner = Callable[[int], list[Planned]]
"""Gives the batches of the epoch that has this number."""

_COMPILATION_COST = 1.5e8
"""Compiling a step for one more shape takes about as long as training on this many embedding values."""
_FEW_ROWS = 1024
"""An epoch on some of the rows takes this many, or 32 batches if that is more."""
_SHORT_ENOUGH = 0.75
"""It leaves out texts above this quantile of length, rounded up, so that it compiles for one shape."""


def _plan_batches(task: Task, places: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> list[Planned]:
    """Put the training rows at `places` into batches. `sizes` are those that all the rows are padded to."""
    config = task.config.train
    plan = plan_epoch_of_tokens if in_tokens(task.network, task.train_rows) else plan_epoch
    batches = plan(sizes[places], config.batch_size, task.devices.count * config.accumulate, rng)
    return [Planned(places[indices], shape) for indices, shape in batches]


def plan_all_rows(task: Task) -> EpochPlanner:
    config = task.config.train
    if in_tokens(task.network, task.train_rows):
        sizes = with_few_token_shapes(task.train_rows.sizes)
    else:
        padding_worth_a_shape = _COMPILATION_COST / (task.network.dim * config.epochs)
        sizes = with_few_window_shapes(task.train_rows.sizes, padding_worth_a_shape)

    def plan(epoch: int) -> list[Planned]:
        return _plan_batches(task, np.arange(len(sizes)), sizes, np.random.default_rng([config.seed, epoch]))

    return plan


def plan_some_short_rows(task: Task) -> EpochPlanner:
    config = task.config.train
    counts = task.train_rows.sizes[:, 0]
    longest = bucket(np.quantile(counts, _SHORT_ENOUGH, method="higher").clip(2))
    short_rows = np.flatnonzero(counts <= longest)
    sizes = np.full_like(task.train_rows.sizes, longest)

    def plan(epoch: int) -> list[Planned]:
        rng = np.random.default_rng([config.seed, epoch])
        places = rng.permutation(short_rows)[: max(_FEW_ROWS, 32 * config.batch_size)]
        return _plan_batches(task, places, sizes, rng)

    return plan
