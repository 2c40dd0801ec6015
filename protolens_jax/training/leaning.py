"""The first stage of the default recipe: measure the subjects' axes, and train the leaning on the texts' labels.

There are no prototypes yet, so a text's logits come straight from its windows' leanings. Nothing is padded, and this
takes seconds.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.covariance import ledoit_wolf

from protolens_jax.model.leaning import FEW_CLASSES, Leaning, subject_width
from protolens_jax.model.losses import NEUTRAL_SAMPLE, NEUTRAL_WEIGHT, label_loss, neutral_loss
from protolens_jax.model.pooling import pooled
from protolens_jax.model.similarity import unit
from protolens_jax.runtime.space import centred, normalised
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import padded, runs
from protolens_jax.training.neutral import neutral_of
from protolens_jax.training.optimiser import cosine_rate
from protolens_jax.training.sample import Sample
from protolens_jax.training.task import Task

_SPARSITY, _USUAL_MATCH = 0.1, 0.4
_MEASURED_WINDOWS = 30_000
_PASSES, _PASSES_FOR_MANY, _PASSES_FOR_SEVERAL, _STEPS = 4, 30, 80, (200, 3000)
_TEMPERATURE = 2.0
"""For a final leaning. It is too sure as trained, and a close second class would match nothing."""
_SCARCE, _STEPS_IF_SCARCE, _NOISE_IF_SCARCE, _DEVIATIONS = 16, 500, 2.0, 2048
"""The most windows for each of many classes that count as scarce, and how those are trained on."""
_RATE = 3e-3
_OPTIMISER = optax.adamw(_RATE, weight_decay=0.01)


class _Batch(NamedTuple):
    """Windows end to end, and the text of each. Padding belongs to a text past the last."""

    embeddings: Any
    texts: Any
    labels: Any
    weights: Any


def subject_axes(embeddings: np.ndarray, n_classes: int) -> Params:
    """The `centre`, and the `whitening`: principal axes at equal variance. Few windows give axes that are shrunk."""
    some = embeddings[:: len(embeddings) // _MEASURED_WINDOWS + 1].astype(np.float32)
    centre = some.mean(axis=0)
    variances, axes = np.linalg.eigh(ledoit_wolf(normalised(some - centre).astype(np.float64))[0])
    top = slice(None, -subject_width(len(centre), n_classes) - 1, -1)
    whitening = axes[:, top] / np.sqrt(np.maximum(variances[top], 0) + 1e-3 / len(centre))
    return {"centre": centre, "whitening": whitening.astype(np.float32)}


def settles_early(n_classes: int, targets: Targets) -> bool:
    """Whether this stage gives the final leaning.

    Among many rivals, the true class of a hard text matches nothing, so the model's own score could not teach it.
    """
    return n_classes > FEW_CLASSES and not targets.several


def _deviations(sample: Sample, space: Params, n_classes: int) -> np.ndarray:
    """Of the windows from their class's mean. One class's requests vary in wording much as another's do."""
    x, members = centred(sample.embeddings, space), np.eye(n_classes, dtype="f4")[sample.rows.labels[sample.owners]]
    means = members.T @ x / np.maximum(members.sum(axis=0), 1)[:, None]
    return np.resize(np.random.default_rng(0).permutation(x - members @ means), (_DEVIATIONS, x.shape[1]))


def _logits(leanings: jax.Array, texts: jax.Array, targets: Targets) -> jax.Array:
    """Of each text, in a plain form of the model's score."""
    count, n_classes = leanings.shape
    if targets.several:
        best = jnp.clip(jax.ops.segment_max(leanings, texts, count), 1e-9, 1 - 1e-6)
        return jnp.log(best) - jnp.log1p(-best)
    if n_classes > FEW_CLASSES:  # It takes far longer to single out one of many by a sum that is bounded.
        return jnp.log(jax.ops.segment_sum(leanings, texts, count) + 1e-3 / n_classes)
    return pooled(_USUAL_MATCH * leanings, texts, count, targets)


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _step(module: Leaning, targets: Targets, state: Any, batch: _Batch, fixed: Any, key: jax.Array, rate: Any) -> Any:
    (params, opt_state, step), (centre, neutral, deviations) = state, fixed

    def loss(params: Params) -> jax.Array:
        x, rngs = unit(batch.embeddings.astype("float32") - centre), {"dropout": jax.random.fold_in(key, step)}
        if deviations is not None:
            which, how_far = jax.random.split(rngs["dropout"])
            x += jax.random.choice(which, deviations, (len(x),)) * jax.random.normal(how_far, (len(x), 1))
        logs: Any = module.apply({"params": params}, x, training=True, rngs=rngs)
        leanings, weights = jnp.exp(logs[:, :-1]), batch.weights / batch.weights.sum()
        total = label_loss(_logits(leanings, batch.texts, targets), batch.labels, targets) @ weights
        # Most windows of a long text say nothing of its label. A text's only window must.
        counts, masses = (jax.ops.segment_sum(x, batch.texts, len(x)) for x in (jnp.ones(len(x)), leanings.sum(axis=1)))
        if not targets.several:  # There, the labels that a text lacks show this already.
            total += _SPARSITY * (jnp.where(counts > 1, masses, 1.0 - masses) / jnp.maximum(counts, 1)) @ weights
        if neutral is not None:
            some = jax.random.choice(jax.random.fold_in(key, ~step), neutral.windows, (NEUTRAL_SAMPLE,))
            logs = module.apply({"params": params}, some, training=False)
            total += NEUTRAL_WEIGHT * neutral_loss(logs)
        return total

    updates, opt_state = _OPTIMISER.update(jax.grad(loss)(params), opt_state, params)
    params = optax.tree.add_scale(params, rate, updates)
    return params if neutral is None else neutral.blinded(params), opt_state, step + 1


def _batches(sample: Sample, weights: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[_Batch]:
    """Without end, in shuffled passes. A text with more windows than fit gives its first."""
    counts, firsts = np.minimum(sample.counts, size), np.cumsum(sample.counts) - sample.counts
    while True:
        order = rng.permutation(np.flatnonzero(counts))
        while len(order):
            fitting = np.searchsorted(np.cumsum(counts[order[:size]]), size, "right")
            rows, order = order[:fitting], order[fitting:]
            windows, texts = runs(firsts[rows], counts[rows])
            yield _Batch(
                padded(sample.embeddings[windows], size),
                np.pad(texts, (0, size - len(texts)), constant_values=size).astype(np.int32),
                padded(sample.rows.labels[rows], size),
                padded(weights[rows].astype(np.float32), size),
            )


def _scaled(params: Params, factor: float) -> Params:
    return params | {"classes": {name: x * np.float32(factor) for name, x in params["classes"].items()}}


def trained_leaning(task: Task, sample: Sample, space: Params) -> Params:
    """The parameters of the leaning. It goes on from the one in `space`, if that has any."""
    n_classes, seed = task.network.n_classes, task.config.train.seed
    scarce = settles_early(n_classes, task.targets) and len(sample.embeddings) <= _SCARCE * n_classes
    module = Leaning(n_classes, task.config.model.dropout * (_NOISE_IF_SCARCE if scarce else 1))
    key = jax.random.key(seed)
    params = space.get("leaning") or module.init(key, sample.embeddings[:1].astype("f4"), training=False)["params"]
    params = _scaled(params, temperature := _TEMPERATURE if settles_early(n_classes, task.targets) else 1.0)
    size = 128 if sample.counts.mean() < 4 else 512 if sample.counts.mean() < 16 else 1024
    passes = _PASSES_FOR_SEVERAL if task.targets.several else _PASSES if n_classes <= FEW_CLASSES else _PASSES_FOR_MANY
    steps = max(int(np.clip(passes * len(sample.embeddings) / size, *_STEPS)), _STEPS_IF_SCARCE * scarce)
    deviations = _deviations(sample, space, n_classes) if scarce else None
    fixed = jax.device_put((space["centre"], neutral_of(task, space), deviations))
    state = jax.tree.map(jnp.array, (params, _OPTIMISER.init(params), 0))
    batches = _batches(sample, sample.rows.row_weights(task.class_weights), size, np.random.default_rng(seed))
    for done, batch in enumerate(itertools.islice(batches, steps)):
        state = _step(module, task.targets, state, batch, fixed, key, np.float32(cosine_rate((done + 0.5) / steps)))
    return _scaled(jax.tree.map(np.array, state[0]), 1 / temperature)
