"""Train a student to put each window where its teacher does."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm

from protolens_jax.data.batches import prefetched
from protolens_jax.devices import COMPILER_OPTIONS
from protolens_jax.model.losses import label_loss
from protolens_jax.model.network import SCORE_CONSTANTS
from protolens_jax.model.pooling import pooled
from protolens_jax.model.similarity import unit
from protolens_jax.model.student import WORD_DIM, StudentNetwork, Tokens
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Targets
from protolens_jax.text.vocabulary import RESERVED
from protolens_jax.training.student_data import TEXTS, WINDOWS, StudentBatch, StudentData

_PASSES, _STEPS = 20, (200, 12_000)
_RATE, _TABLE_RATE, _TABLE_SCALE = 4e-3, 0.2, 0.3
_MATCH_WEIGHT, _LABEL_WEIGHT = 20.0, 0.1
_TEMPERATURE = 0.03
_OPTIMISER = optax.adamw(_RATE, weight_decay=0.01)


class _Teacher(NamedTuple):
    """Unit `prototypes`, [K, D], their classes as `owners`, [K, C], and the cosine at which a match starts."""

    prototypes: Any
    owners: Any
    threshold: Any


class _State(NamedTuple):
    params: Any
    opt_state: Any
    table: Any
    squares: Any
    """For each word, the sum of its squared gradients so far."""


def _excess(vectors: jax.Array, teacher: _Teacher) -> jax.Array:
    """[W, C]: how far each class's nearest prototype is above the threshold, made smooth."""
    scores = jnp.exp(vectors @ teacher.prototypes.T / _TEMPERATURE) @ teacher.owners
    return jax.nn.softplus((_TEMPERATURE * jnp.log(scores + 1e-6) - teacher.threshold) * 20) / 20


def _label_loss(excess: jax.Array, batch: StudentBatch, targets: Targets, head: Any) -> jax.Array:
    """Of a plain form of the model's score, under a head that is thrown away."""
    if targets.several:
        scores = SCORE_CONSTANTS["gain"] * jax.nn.relu(jax.ops.segment_max(excess, batch.texts, TEXTS))
    else:
        matches = excess * jnp.minimum(excess * excess.shape[1] / SCORE_CONSTANTS["onset"], 1.0)
        scores = pooled(matches, jnp.asarray(batch.texts), TEXTS, targets)
    losses = label_loss(scores * jnp.exp(head["scale"]) + head["bias"], jnp.asarray(batch.labels), targets)
    return (losses * batch.labelled).sum() / jnp.maximum((batch.labelled > 0).sum(), 16)


def _loss(params: Any, rows: jax.Array, batch: StudentBatch, teacher: _Teacher, targets: Targets) -> jax.Array:
    tokens: Any = (rows[batch.tokens], batch.windows)
    vectors: Any = StudentNetwork(batch.vectors.shape[1], teacher.owners.shape[1]).apply(
        {"params": params["student"]}, Tokens(*tokens), WINDOWS
    )
    wanted, excess = jnp.asarray(batch.vectors, jnp.float32), _excess(vectors, teacher)
    errors = jnp.square(excess - _excess(wanted, teacher)).sum(axis=1) * (2 / excess.shape[1]) ** 0.5
    copying = (1.0 - (vectors * wanted).sum(axis=1) + _MATCH_WEIGHT * errors) @ batch.taught / WINDOWS
    return copying + _LABEL_WEIGHT * _label_loss(excess, batch, targets, params["head"])


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def _step(targets: Targets, state: _State, batch: StudentBatch, teacher: _Teacher, rate: float) -> _State:
    """AdamW for the layers, and AdaGrad for just the words in the batch."""
    rows = state.table.at[batch.words].get(mode="fill", fill_value=0.0)
    gradients, of_rows = jax.grad(_loss, (0, 1))(state.params, rows, batch, teacher, targets)
    updates, opt_state = _OPTIMISER.update(gradients, state.opt_state, state.params)
    squares = state.squares.at[batch.words].add(jnp.square(of_rows).mean(axis=1), mode="drop")
    steps = of_rows * jax.lax.rsqrt(squares.at[batch.words].get(mode="clip") + 1e-9)[:, None]
    table = state.table.at[batch.words].set(rows - rate * _TABLE_RATE * steps, mode="drop")
    return _State(optax.tree.add_scale(state.params, rate, updates), opt_state, table, squares)


def _first_table(words: np.ndarray) -> np.ndarray:
    """The principal components of the teacher's vector for each word."""
    centred = words - words.mean(axis=0, dtype=np.float32)
    table = centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -WORD_DIM - 1 : -1]
    return np.pad(table * (_TABLE_SCALE / (table.std() + 1e-6)), ((RESERVED, 0), (0, WORD_DIM - table.shape[1])))


def train_student(model: Model, data: StudentData, words: np.ndarray, *, progress: bool) -> dict[str, Any]:
    """The weights for a `Student`. `words` are the teacher's vectors for its vocabulary."""
    seed, n_classes = model.settings["train.seed"], len(model.classes)
    owners = np.eye(n_classes, dtype=np.float32)[[prototype.owner for prototype in model.prototypes]]
    teacher = jax.device_put(
        _Teacher(unit(model.params["prototypes"]), owners, model.settings["model.match_threshold"])
    )
    example: Any = (np.zeros((1, WORD_DIM), np.float32), np.zeros(1, np.int32))
    first = jax.jit(StudentNetwork(words.shape[1], n_classes).init, static_argnums=2)(
        jax.random.key(seed), Tokens(*example), 1
    )
    params = {"student": first["params"], "head": {"scale": jnp.zeros(()), "bias": jnp.array(model.summary.bias)}}
    table = jnp.array(_first_table(words))
    state = _State(params, _OPTIMISER.init(params), table, jnp.zeros(len(table)))

    untaught = len(data.sizes) - len(data.vectors)
    share = min(len(data.vectors) / max(untaught, 1), 1.0)
    steps = int(np.clip(_PASSES * (len(data.vectors) + share * untaught) / WINDOWS, *_STEPS))
    batches = data.batches(np.random.default_rng(seed), share)
    ahead = prefetched(lambda _: next(batches), itertools.repeat(None, steps), depth=4)
    for done, batch in enumerate(tqdm(ahead, "Teaching", steps, unit="step", delay=2, disable=not progress)):
        rate = min((done + 1) / 50, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done / steps))
        state = _step(model.targets, state, batch, teacher, rate)
    weights: dict[str, Any] = jax.tree.map(np.array, state.params["student"])
    scales = np.maximum(np.abs(state.table).max(axis=1, keepdims=True), 1e-6) / np.float32(127)
    return weights | {"table": np.round(np.asarray(state.table) / scales).astype(np.int8), "scales": scales}
