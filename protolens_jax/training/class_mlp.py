"""Train the class MLP, which says how far a window leans to each class. It is frozen afterwards.

There are no prototypes yet, so a text's logits come straight from its windows' leanings. Nothing is padded to the
longest text, every step has one shape, and all folds share one compilation.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.model.losses import label_loss
from protolens_jax.model.nearest import pool_matches
from protolens_jax.model.similarity import unit
from protolens_jax.model.space import CLASS_MLP_WIDTH, ClassMlp, guide_log_leaning, reader_verdicts
from protolens_jax.runtime import moods
from protolens_jax.runtime.space import centred
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import padded, runs
from protolens_jax.training.folds import Fold
from protolens_jax.training.optimiser import cosine_rate
from protolens_jax.training.subject_axes import subject_axes
from protolens_jax.training.task import Task
from protolens_jax.training.windows import WindowSample

_PASSES = 14
"""The passes over the windows, for two classes. More classes take more, by the bits that it takes to name one."""
_FEWEST_STEPS = 220
"""The fewest steps for two classes. Fewer leave a small data set unlearned."""
_MOST_STEPS = 2200
"""The most steps, which bounds the time on a large data set."""
_OPTIMISER = optax.adamw(3e-3, weight_decay=0.01)
_NOISE = 7.0
"""The variance of the noise on a unit embedding, in units of `model.dropout`."""
_NOISE_BESIDE_A_READER = 0.5
"""Beside the opinion reader, this share of the noise is enough, since the MLP is then only partly trusted."""
_NOISE_ROWS = 4096
"""Noise is drawn once, and each step takes a run of it. Drawing it anew would take longer than the step."""
_SCARCE = 16
"""With this many rows for each class, half of the noise that is meant for scarce rows is added."""
_FLATTENING = 0.37
"""Among many classes the logits are scaled down by this power of the bits, so that a runner-up still matches."""

_RATING_GAIN_BESIDE_A_READER = 0.7
"""The reader keeps every sure opinion matching. With all of a rating's gain, "good" then rates as high as "amazing"."""
_BEST_MATCH_GAIN = 5.0
"""With several labels, what a window that leans wholly to a label adds to its logit, roughly."""
_WINDOW_WEIGHT = 0.03
"""The weight of the loss on each window alone. More makes mere mentions count."""
_NEUTRAL_CREDIT = 0.2
"""In that loss, being neutral is worth this much beside leaning to the text's own class."""


class WindowBatch(NamedTuple):
    """Windows end to end, and the text of each. Padding belongs to a text past the last."""

    embeddings: Any
    texts: Any
    labels: Any
    weights: Any


class Fixed(NamedTuple):
    """What the loss needs and no step changes."""

    centre: Any
    prior_logits: Any
    reader: Params | None

    @classmethod
    def of(cls, space: Params, prior_logits: np.ndarray) -> "Fixed":
        reader = space.get("reader")
        if reader is not None:  # If it were trusted only partly while it learned, the MLP would make up for that.
            reader = reader | {"mlp_trust": np.float32(1)}
        return cls(space["centre"], prior_logits.astype(np.float32), reader)


def _text_loss(logs: jax.Array, batch: WindowBatch, targets: Targets, fixed: Fixed) -> jax.Array:
    """Give each text's loss under a plain form of the model's score."""
    leanings = jnp.exp(logs[:, :-1])
    texts = batch.texts
    count, n_classes = leanings.shape
    if targets.several:
        best = jnp.maximum(jax.ops.segment_max(logs[:, :-1], texts, count), -30.0)
        return label_loss(fixed.prior_logits + _BEST_MATCH_GAIN * jnp.exp(0.5 * best), batch.labels, targets)
    evidence = pool_matches(leanings, texts, count, targets)
    if isinstance(targets, Rating) and fixed.reader is not None:
        evidence *= _RATING_GAIN_BESIDE_A_READER

    # A bounded sum takes far too long to single out one class of many, so it gives way to a log as they grow.
    bounded = 1 / math.log2(n_classes)
    logits = fixed.prior_logits + bounded * evidence
    logits += (1 - bounded) * jnp.log(jax.ops.segment_sum(leanings, texts, count) + 1e-3 / n_classes)

    # A window should lean to its text's class or else be neutral, and a text's only window cannot be neutral.
    sizes = jnp.maximum(jax.ops.segment_sum(jnp.ones(count), texts, count), 1)
    sides = batch.labels > 0 if isinstance(targets, Rating) else batch.labels
    is_own_class = jax.nn.one_hot(sides.astype(int), n_classes)[texts % count]
    own = (leanings * is_own_class).sum(axis=1)
    neutral = _NEUTRAL_CREDIT * jnp.exp(logs[:, -1]) * (sizes[texts % count] > 1)
    of_windows = jax.ops.segment_sum(-jnp.log(own + neutral + 0.1), texts, count) / sizes
    return label_loss(logits, batch.labels, targets) + _WINDOW_WEIGHT * of_windows


def batch_loss(params: Params, batch: WindowBatch, targets: Targets, fixed: Fixed, noise: Any = 0.0) -> jax.Array:
    """Give the mean loss of a batch under the class MLP's `params`."""
    embeddings = batch.embeddings.astype("float32")
    module = ClassMlp(len(fixed.prior_logits))
    logs: Any = module.apply({"params": params}, unit(embeddings - fixed.centre) + noise)
    if fixed.reader is not None:
        logs = guide_log_leaning(logs, reader_verdicts(embeddings, fixed.reader), fixed.reader)
    return _text_loss(logs, batch, targets, fixed) @ batch.weights / batch.weights.sum()


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def _step(targets: Targets, state: Any, batch: WindowBatch, fixed: Fixed, noise: Any, start: Any, rate: Any) -> Any:
    params, opt_state = state
    own_noise = jax.lax.dynamic_slice_in_dim(noise, start, len(batch.embeddings))
    gradients = jax.grad(batch_loss)(params, batch, targets, fixed, own_noise)
    updates, opt_state = _OPTIMISER.update(gradients, opt_state, params)
    return optax.tree.add_scale(params, rate, updates), opt_state


def _draw_batches(
    sample: WindowSample, labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Iterator[WindowBatch]:
    """Yield batches without end, in shuffled passes over the rows that have weight.

    A long text gives only its start.
    """
    size = _choose_batch_size(sample)
    counts = np.minimum(sample.counts, size)
    firsts = np.cumsum(sample.counts) - sample.counts
    while True:
        order = rng.permutation(np.flatnonzero(counts * weights))
        while len(order):
            fitting = np.searchsorted(np.cumsum(counts[order[:size]]), size, "right")
            rows, order = order[:fitting], order[fitting:]
            windows, texts = runs(firsts[rows], counts[rows])
            yield WindowBatch(
                padded(sample.embeddings[windows], size),
                np.append(texts, np.full(size - len(texts), size)).astype(np.int32),
                padded(labels[rows], size),
                padded(weights[rows].astype(np.float32), size),
            )


def _choose_batch_size(sample: WindowSample) -> int:
    """Choose the windows in a step: enough for some dozens of texts, and at most a quarter of all that there are."""
    wanted = min(48 * sample.counts.mean(), sample.counts.sum() / 4)
    return int(np.clip(2 ** round(math.log2(max(wanted, 1))), 128, 1024))


def _draw_noise(
    sample: WindowSample, members: np.ndarray, centre: np.ndarray, dropout: float, rng: np.random.Generator
) -> np.ndarray:
    """What is added to the embeddings, so that the MLP does not learn them by heart.

    There is more of it for fewer rows in each class. Where windows are scarce, part of it is how
    windows differ from their class's mean, since one class's texts vary in wording much as another's do.
    """
    n_classes = members.shape[1]
    dim = len(centre)
    scarcity = _SCARCE / (_SCARCE + members.sum() / n_classes)
    variance = _NOISE * dropout * (1 + scarcity)
    noise = rng.standard_normal((_NOISE_ROWS, dim), np.float32) * np.float32((variance / dim) ** 0.5)

    windows = rng.choice(np.flatnonzero(members.sum(axis=1)[sample.owners]), _NOISE_ROWS)
    x = centred(sample.embeddings[windows], {"centre": centre})
    classes = members[sample.owners[windows]].astype(np.float32)
    means = classes.T @ x / np.maximum(classes.sum(axis=0), 1)[:, None]
    deviations = x - classes @ means / classes.sum(axis=1, keepdims=True)
    return noise + np.float32(scarcity**0.5) * deviations * rng.standard_normal((_NOISE_ROWS, 1), np.float32)


def first_params(dim: int, n_classes: int, seed: int) -> Params:
    """Draw the parameters of a `ClassMlp` that leans to every class alike. NumPy needs no compiling for that."""
    kernel = np.random.default_rng(seed).standard_normal((dim, CLASS_MLP_WIDTH), np.float32) / np.float32(dim**0.5)
    classes = np.zeros((CLASS_MLP_WIDTH, n_classes + 1), np.float32)
    return {
        "hidden": {"kernel": kernel, "bias": np.zeros(CLASS_MLP_WIDTH, np.float32)},
        "classes": {"kernel": classes, "bias": classes[0].copy()},
    }


def first_space(task: Task) -> Params:
    """Give the subjects' axes, the class MLP before training, and any reader. An update has its earlier model's."""
    n_classes = len(task.classes)
    space = dict(task.inherited.space)
    if not space:
        space = subject_axes(task.windows.embeddings, n_classes, task.reader)
        space["leaning"] = first_params(task.encoder.dim, n_classes, task.config.train.seed)
    if task.reader is not None:
        space["reader"] = task.reader
    return space


def _count_steps(sample: WindowSample, weights: np.ndarray, n_classes: int) -> int:
    bits = math.log2(n_classes)
    n_windows = _PASSES * bits * (sample.counts @ np.minimum(weights, 1))
    return int(np.clip(n_windows / _choose_batch_size(sample), _FEWEST_STEPS * bits**0.5, _MOST_STEPS))


def run_steps(
    sample: WindowSample,
    labels: np.ndarray,
    weights: np.ndarray,
    space: Params,
    targets: Targets,
    *,
    dropout: float,
    seed: int,
) -> Params:
    """Train the class MLP from the parameters in `space`. A row of the `sample` with no weight is left out."""
    params = space["leaning"]
    n_classes = len(params["classes"]["bias"]) - 1
    is_used = (weights > 0) & (sample.counts > 0)
    members = targets.indicators(labels, n_classes) & is_used[:, None]
    if not members.any():
        return params

    rng = np.random.default_rng(seed)
    if moods.reader_leads(space):
        dropout *= _NOISE_BESIDE_A_READER
    noise = _draw_noise(sample, members, space["centre"], dropout, rng)
    fixed = Fixed.of(space, targets.prior_logits(labels, weights, n_classes))
    moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(_OPTIMISER.init, params))
    state = jax.tree.map(np.array, (params, moments))  # Copies, because a step gives up its input's memory.
    fixed, noise, state = jax.device_put((fixed, noise, state), may_alias=False)

    n_steps = _count_steps(sample, weights, n_classes)
    latest_start = _NOISE_ROWS - _choose_batch_size(sample)
    for done, batch in enumerate(itertools.islice(_draw_batches(sample, labels, weights, rng), n_steps)):
        noise_start = np.int32(rng.integers(latest_start))
        rate = np.float32(cosine_rate((done + 0.5) / n_steps))
        state = _step(targets, state, batch, fixed, noise, noise_start, rate)

    trained = jax.tree.map(np.array, state[0])
    scale = np.float32(1 if targets.several else math.log2(n_classes) ** -_FLATTENING)
    return trained | {"classes": {name: array * scale for name, array in trained["classes"].items()}}


def train_class_mlp(task: Task, space: Params, *, fold: Fold | None = None, with_validation: bool = False) -> Params:
    """Train on the training rows or on those of a `fold`, and on the validation rows too if asked."""
    sample = task.windows
    labels = sample.rows.labels.copy()
    weights = sample.rows.row_weights(task.class_weights).copy()
    is_training = sample.places >= 0
    if fold is not None:
        labels[is_training] = fold.labels[sample.places[is_training]]
        weights[is_training] = fold.weights[sample.places[is_training]]
    if not with_validation:
        weights[~is_training] = 0.0
    config = task.config
    trained = run_steps(
        sample, labels, weights, space, task.targets, dropout=config.model.dropout, seed=config.train.seed
    )
    params: Params = task.devices.from_process_0(trained)
    return params
