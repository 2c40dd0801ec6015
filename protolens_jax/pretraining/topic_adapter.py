"""Train the topic reader's adapter, which brings the wordings of one point together.

The plain encoder finds "The wifi kept dropping." no closer to "We could not get online." than to praise of the wifi.
So each written point gets a proxy, which draws its wordings to it (Movshovitz-Attias et al. 2017), and each subject
has the mean of its points' proxies. Other clauses are drawn to their teacher's vectors, so that a point that nobody
wrote has a place too.
"""

import functools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.encoders.packing import PAD
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.model.similarity import unit
from protolens_jax.pretraining.reader import Schedule, make_optimiser
from protolens_jax.pretraining.reader_examples import ROW_LENGTH
from protolens_jax.pretraining.reader_loss import first_weights, token_states
from protolens_jax.pretraining.topic_sentences import Point
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.resuming import file_for, train_resumably

SCHEDULE = Schedule(rows=16, optimiser="muon", learning_rate=2e-3)
STEPS = 2400
_RANK = 32
_TEMPERATURE = 0.11
_SUBJECT_WEIGHT = 0.25
_TEACHER_WEIGHT = 12.0
_SHARE_TAUGHT = 0.75
"""This share of the sentences are the teacher's, and the rest are wordings."""
_SHARE_PADDED = 0.3
"""This share of the wordings get words beside them that make no point, as real ones often have."""
_MOST_SENTENCES = 96
"""A batch has room for this many."""


class TopicLessons(NamedTuple):
    """What the adapter learns from.

    Attributes:
        points: The written points, and `proxies` the teacher's vector for each.
        padding: Clauses that make no point.
        clauses: Any others, and `wanted` the teacher's vector for each.
    """

    points: Sequence[Point]
    padding: Sequence[str]
    clauses: Sequence[str]
    wanted: np.ndarray
    proxies: np.ndarray


class PointBatch(NamedTuple):
    """Rows of `tokens`, [R, L], and the one of the batch's `sentences` that each is in, or `PAD`.

    Each sentence has a number among the `points`, or else `PAD` and a `wanted` vector, [sentences, D].
    """

    tokens: Any
    sentences: Any
    points: Any
    wanted: Any


class Fixed(NamedTuple):
    """The plain `encoder`, the points' `proxies`, and whether each point is of each of the `subjects`."""

    encoder: Params
    proxies: Any
    subjects: Any


def point_loss(vectors: jax.Array, fixed: Fixed, batch: PointBatch) -> jax.Array:
    points = jnp.maximum(batch.points, 0)
    of_points = optax.softmax_cross_entropy_with_integer_labels(vectors @ fixed.proxies.T / _TEMPERATURE, points)
    subject_proxies = unit(fixed.subjects.T @ fixed.proxies)
    of_subjects = optax.softmax_cross_entropy(vectors @ subject_proxies.T / _TEMPERATURE, fixed.subjects[points])
    of_wordings = (of_points + _SUBJECT_WEIGHT * of_subjects).mean(where=batch.points != PAD)
    distances = 1 - (vectors * batch.wanted).sum(axis=1)
    loss: jax.Array = of_wordings + _TEACHER_WEIGHT * distances.mean(where=batch.wanted.any(axis=1))
    return loss


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def point_step(
    module: Transformer, optimiser: optax.GradientTransformation, fixed: Fixed, state: Any, batch: PointBatch
) -> Any:
    adapter, moments = state
    tokens_of_sentences = jax.nn.one_hot(batch.sentences, _MOST_SENTENCES)

    def loss(adapter: Params) -> jax.Array:
        states = token_states(module, fixed.encoder, adapter, batch.tokens, batch.sentences)
        return point_loss(unit(jnp.einsum("rls,rld->sd", tokens_of_sentences, states)), fixed, batch)

    value, gradients = jax.value_and_grad(loss)(adapter)
    updates, moments = optimiser.update(gradients, moments, adapter)
    return (optax.apply_updates(adapter, updates), moments), value


def _draw_wording(point: Point, padding: Sequence[str], rng: random.Random) -> str:
    parts = [rng.choice(point.wordings)]
    if rng.random() < _SHARE_PADDED:
        parts.insert(rng.randrange(2), rng.choice(padding))
    joint = rng.choice([", ", " and ", " - "])
    return joint.join(part.rstrip(".!") for part in parts) + rng.choice(["", "."])


def _draw_batch(encoder: Pretrained, lessons: TopicLessons, rng: random.Random) -> PointBatch:
    texts = []
    points = np.full(_MOST_SENTENCES, PAD, np.int32)
    wanted = np.zeros((_MOST_SENTENCES, encoder.architecture.dim), np.float32)
    for place in range(_MOST_SENTENCES):
        if rng.random() < _SHARE_TAUGHT:
            number = rng.randrange(len(lessons.clauses))
            texts.append(lessons.clauses[number])
            wanted[place] = lessons.wanted[number]
        else:
            points[place] = rng.randrange(len(lessons.points))
            texts.append(_draw_wording(lessons.points[points[place]], lessons.padding, rng))

    tokens = np.zeros((SCHEDULE.rows, ROW_LENGTH), np.int32)
    sentences = np.full(tokens.shape, PAD, np.int32)
    filled = np.zeros(SCHEDULE.rows, np.intp)
    for place, ids in enumerate(encoder.tokenizer(texts)):
        row = filled.argmin()
        stop = filled[row] + len(ids)
        if stop > ROW_LENGTH:
            points[place] = PAD
            wanted[place] = 0
            continue
        tokens[row, filled[row] : stop] = ids
        sentences[row, filled[row] : stop] = place
        filled[row] = stop
    return PointBatch(tokens, sentences, points, wanted)


def train_topic_adapter(encoder: Pretrained, lessons: TopicLessons, folder: Path) -> Params:
    """Train the adapter, with a checkpoint in `folder`."""
    adapter = first_weights(encoder.params, _RANK, np.random.default_rng(0))["adapter"]
    names = np.array([point.subject for point in lessons.points])
    fixed = Fixed(encoder.params, lessons.proxies, (names[:, None] == np.unique(names)).astype(np.float32))

    optimiser = make_optimiser(SCHEDULE, STEPS)
    module = Transformer(encoder.architecture, unrolled=True)
    step = functools.partial(point_step, module, optimiser, jax.device_put(fixed))
    checkpoint = file_for(folder, "points-{}.safetensors", lessons.points, lessons.padding, lessons.clauses, SCHEDULE)
    batches = (_draw_batch(encoder, lessons, random.Random(number)) for number in range(STEPS))
    adapter, _ = train_resumably(step, (adapter, optimiser.init(adapter)), batches, STEPS, checkpoint)
    trained: Params = jax.tree.map(np.asarray, adapter)
    return trained
