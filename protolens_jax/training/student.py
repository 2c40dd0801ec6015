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

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.prefetching import prefetched
from protolens_jax.model.losses import label_loss
from protolens_jax.model.nearest import SCORE_CONSTANTS, pool_matches
from protolens_jax.model.similarity import unit
from protolens_jax.model.student import WORD_DIM, StudentNetwork, StudentTokens
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Targets
from protolens_jax.text.vocabulary import RESERVED
from protolens_jax.training.student_data import TEXTS, WINDOWS, StudentBatch, StudentData

_PASSES = 14
"""The passes over the windows."""
_STEPS = (200, 12_000)
"""The fewest and the most steps. The first lets a small set be learned, and the second bounds the time."""
_RATE = 4e-3
"""The peak learning rate of the layers."""
_TABLE_RATE = 0.2
"""That of the word vectors. It is higher, since AdaGrad's steps shrink."""
_TABLE_SCALE = 0.3
"""The standard deviation of the word vectors at the start."""
_MATCH_WEIGHT = 20.0
"""The weight of an error in a window's match with the prototypes, beside an error in its vector."""
_CHOICE_WEIGHT = 1.0
"""That of an error in which prototype is nearest. Without it, a narrow student's reasons often name another subject.

It is for two classes, and falls with their number. In full, it costs a point of accuracy on CLINC's 150.
"""
_LABEL_WEIGHT = 0.1
"""The weight of the labels' loss. It is low, so that the student's reasons stay those of its teacher."""
_TEMPERATURE = 0.03
"""The temperature of the smooth maximum over a class's prototypes."""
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
    """Give a smooth measure of how far each class's nearest prototype is above the threshold, [W, C]."""
    scores = jnp.exp(vectors @ teacher.prototypes.T / _TEMPERATURE) @ teacher.owners
    return jax.nn.softplus((_TEMPERATURE * jnp.log(scores + 1e-6) - teacher.threshold) * 20) / 20


def _matches(vectors: jax.Array, teacher: _Teacher, targets: Targets) -> jax.Array:
    """Give each window's match with each class, [W, C], as the score counts it: a weak one counts for less."""
    excess = _excess(vectors, teacher)
    if targets.several:
        return excess
    return excess * jnp.minimum(excess * excess.shape[1] / SCORE_CONSTANTS["onset"], 1.0)


def _choice_loss(vectors: jax.Array, wanted: jax.Array, teacher: _Teacher) -> jax.Array:
    """Give the cross-entropy between the teacher's soft choice of a prototype for each window and the student's."""
    ours = vectors @ teacher.prototypes.T / _TEMPERATURE
    theirs = wanted @ teacher.prototypes.T / _TEMPERATURE
    return jnp.asarray(optax.softmax_cross_entropy(ours, jax.nn.softmax(theirs)))


def _label_loss(matches: jax.Array, batch: StudentBatch, targets: Targets, head: Any) -> jax.Array:
    """Give the labels' loss under a plain form of the model's score, with a head that is then thrown away."""
    if targets.several:
        scores = SCORE_CONSTANTS["gain"] * jax.nn.relu(jax.ops.segment_max(matches, batch.texts, TEXTS))
    else:
        scores = pool_matches(matches, jnp.asarray(batch.texts), TEXTS, targets)
    losses = label_loss(scores * jnp.exp(head["scale"]) + head["bias"], jnp.asarray(batch.labels), targets)
    return (losses * batch.labelled).sum() / jnp.maximum((batch.labelled > 0).sum(), 16)


def _loss(params: Any, rows: jax.Array, batch: StudentBatch, teacher: _Teacher, targets: Targets) -> jax.Array:
    network = StudentNetwork(batch.vectors.shape[1], teacher.owners.shape[1])
    tokens = StudentTokens._make([rows[batch.tokens], batch.windows])
    vectors: Any = network.apply({"params": params["student"]}, tokens, WINDOWS)
    wanted = jnp.asarray(batch.vectors, jnp.float32)
    matches = _matches(vectors, teacher, targets)
    wanted_matches = _matches(wanted, teacher, targets)

    of_vectors = 1.0 - (vectors * wanted).sum(axis=1)
    of_matches = jnp.square(matches - wanted_matches).sum(axis=1) * (2 / matches.shape[1]) ** 0.5
    of_choices = _choice_loss(vectors, wanted, teacher) * wanted_matches.max(axis=1) * 2 / matches.shape[1]
    copying = (of_vectors + _MATCH_WEIGHT * of_matches + _CHOICE_WEIGHT * of_choices) @ batch.taught / WINDOWS
    return copying + _LABEL_WEIGHT * _label_loss(matches, batch, targets, params["head"])


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def _student_step(targets: Targets, state: _State, batch: StudentBatch, teacher: _Teacher, rate: float) -> _State:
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
    _, axes = np.linalg.eigh(centred.T @ centred)
    table = centred @ axes[:, : -WORD_DIM - 1 : -1]
    table = table * (_TABLE_SCALE / (table.std() + 1e-6))
    return np.pad(table, ((RESERVED, 0), (0, WORD_DIM - table.shape[1])))


@functools.partial(jax.jit, static_argnums=0)
def _draw_params(network: StudentNetwork, key: jax.Array) -> Any:
    example = StudentTokens(jnp.zeros((1, WORD_DIM)), jnp.zeros(1, jnp.int32))
    return network.init(key, example, 1)["params"]


def train_student(model: Model, data: StudentData, words: np.ndarray, *, progress: bool) -> dict[str, Any]:
    """The weights for a `Student`. `words` are the teacher's vectors for its vocabulary."""
    seed = model.settings["train.seed"]
    n_classes = len(model.classes)
    owners = np.eye(n_classes, dtype=np.float32)[model.owners]
    prototypes = unit(model.params["prototypes"])
    teacher = jax.device_put(_Teacher(prototypes, owners, model.settings["model.match_threshold"]))

    network = StudentNetwork(words.shape[1], n_classes)
    head = {"scale": jnp.zeros(()), "bias": jnp.array(model.linear_layer.bias)}
    params = {"student": _draw_params(network, jax.random.key(seed)), "head": head}
    table = jnp.array(_first_table(words))
    state = _State(params, _OPTIMISER.init(params), table, jnp.zeros(len(table)))

    student_only_windows = len(data.sizes) - len(data.vectors)
    share = min(len(data.vectors) / max(student_only_windows, 1), 1.0)
    steps = int(np.clip(_PASSES * (len(data.vectors) + share * student_only_windows) / WINDOWS, *_STEPS))
    batches = data.batches(np.random.default_rng(seed), share)
    ahead = prefetched(lambda _: next(batches), itertools.repeat(None, steps), depth=4)
    for done, batch in enumerate(tqdm(ahead, "Teaching", steps, unit="step", delay=2, disable=not progress)):
        rate = min((done + 1) / 50, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done / steps))
        state = _student_step(model.targets, state, batch, teacher, rate)
    weights: dict[str, Any] = jax.tree.map(np.array, state.params["student"])
    scales = np.maximum(np.abs(state.table).max(axis=1, keepdims=True), 1e-6) / np.float32(127)
    return weights | {"table": np.round(np.asarray(state.table) / scales).astype(np.int8), "scales": scales}
