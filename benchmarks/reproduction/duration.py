"""Reckon how long the experiments will take, before any encoder is downloaded."""

import functools
import statistics
import time
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from protolens_jax.data.devices import on_cpu
from protolens_jax.data.splits import sample_texts
from protolens_jax.encoders.precision import has_vnni
from reproduction.data import DataSets
from reproduction.plan import Experiment


class ModelCost(NamedTuple):
    """What a model costs.

    Attributes:
        reading: Models with the same one share their embeddings.
        token_flop: The work of its transformer for one token.
        word_flop: The work on a CPU that takes as long as training does, for each word of its rows.
        start_seconds: Loading and compiling, which is the same on any device.
    """

    reading: str
    token_flop: float
    word_flop: float
    start_seconds: float


_BASE = 170e6
"""The work of MPNet or E5-base for one token."""
_COSTS = {
    "bag of words": ModelCost("none", 0, 0.4e6, 0),
    "mpnet": ModelCost("texts", _BASE, 1e6, 5),
    "prosenet": ModelCost("texts", _BASE, 5e6, 15),
    "protorynet": ModelCost("sentences", _BASE, 20e6, 25),
    "paper": ModelCost("n-grams", _BASE, 35e6, 25),
    "default": ModelCost("clauses", 42e6, 3e6, 15),
    "large": ModelCost("long clauses", _BASE, 5e6, 30),
}
"""The last two figures of each are rough estimates."""
_TOKENS_PER_WORD = 1.45
"""This includes the two tokens that mark the ends of each window of usual length."""
_ADAPTER_FLOP = 520e6
"""The work that takes as long as tuning the large recipe's adapter does, for each token that it learns from."""
_ADAPTER_TOKENS_OF_A_TEXT = 230
_MOST_ADAPTER_TOKENS_ON_CPU = 2.1e6
_SPEED_OF_INT8 = {True: 2.6, False: 1.4}
"""Encoding's speed on a CPU, over that of a product in float32, by whether the CPU has VNNI."""
_SHARE_OF_AN_ACCELERATOR = 0.25
"""Short windows are thought to reach this share of its speed. It has not been measured."""
_FASTEST_TRAINING = 20.0
"""Small batches leave an accelerator idle, so training is thought to be only this many times as fast as on a CPU."""
_CPU_FLOPS = 200e9


def measure_flops() -> float:
    """Time a matrix product on one device."""
    size = 1024 if on_cpu() else 8192
    matrix = jnp.ones((size, size), "float32" if on_cpu() else "bfloat16")
    multiply = jax.jit(jnp.matmul)
    seconds = []
    for _ in range(20):
        began = time.perf_counter()
        multiply(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / statistics.median(seconds)


def _tokens_per_word(experiment: Experiment) -> float:
    """A word lies in n of the paper's windows, which have two more tokens each, and is also read within its text."""
    if experiment.model != "paper":
        return _TOKENS_PER_WORD
    length = dict(experiment.settings)["windows.length"]
    of_windows = 0 if length == 1 else 1.2 * length + 2
    return float(of_windows + _TOKENS_PER_WORD)


def _adapter_flop(n_rows: int, mean_words: float) -> float:
    tokens = n_rows * min(mean_words * _TOKENS_PER_WORD, _ADAPTER_TOKENS_OF_A_TEXT)
    most_tokens = _MOST_ADAPTER_TOKENS_ON_CPU * (1 if on_cpu() else 10)
    return min(tokens, most_tokens) * _ADAPTER_FLOP


def _reading_of(experiment: Experiment) -> tuple[object, ...]:
    length = dict(experiment.settings).get("windows.length")
    return experiment.data, experiment.sampled, _COSTS[experiment.model].reading, length


def estimate_seconds(
    waiting: Iterable[Experiment], done: Iterable[Experiment], sets: DataSets, flops: float
) -> dict[Experiment, float]:
    """Reckon each experiment's time. Only the first that reads some rows in one way pays for encoding them."""
    if on_cpu():
        encoding_flops = flops * _SPEED_OF_INT8[has_vnni()]
        training_flops = tuning_flops = flops
    else:
        encoding_flops = tuning_flops = flops * _SHARE_OF_AN_ACCELERATOR * jax.local_device_count()
        training_flops = _CPU_FLOPS * _FASTEST_TRAINING

    @functools.cache
    def measure_rows(data: str, sampled: bool) -> tuple[int, int, float]:
        rows = sets.rows(data, sampled=sampled)
        mean_words = statistics.mean(len(text.split()) for text in sample_texts(rows.train.texts))
        return len(rows.train), len(rows.test), mean_words

    cached = set(map(_reading_of, done))
    seconds = {}
    for experiment in waiting:
        n_train, n_test, mean_words = measure_rows(experiment.data, experiment.sampled)
        n_words = (n_train + n_test) * mean_words
        cost = _COSTS[experiment.model]
        seconds[experiment] = cost.start_seconds + n_words * cost.word_flop / training_flops
        if experiment.model == "large":
            seconds[experiment] += _adapter_flop(n_train, mean_words) / tuning_flops
        if _reading_of(experiment) not in cached:
            seconds[experiment] += n_words * _tokens_per_word(experiment) * cost.token_flop / encoding_flops
            cached.add(_reading_of(experiment))
    return seconds


def duration_text(seconds: float) -> str:
    if seconds < 90 * 60:
        minutes = max(round(seconds / 60), 1)
        return "a minute" if minutes == 1 else f"{minutes} minutes"
    return f"{seconds / 3600:.1f} hours"
