"""Turn the trained reader into an encoder of windows, which the classifier can start from.

The reader's adapter makes a vector forget what its words are about, and a prototype must know that. At half its
strength, it adds a few large axes of mood to the plain encoder's vector, and noise along all the others. So a small
matrix between the two factors of each of its products is trained to give the plain vector, with just those axes added.
A head learns to read the kind of clause from the result.
"""

import functools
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
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.model.similarity import unit
from protolens_jax.pretraining.reader import Schedule, make_optimiser
from protolens_jax.pretraining.reader_examples import reader_batches
from protolens_jax.pretraining.reader_loss import ReaderBatch, kinds_loss, token_states
from protolens_jax.reader.adapter import merge_adapter, mix_adapter
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.reader import CUTTER
from protolens_jax.reader.sentences import Sentence
from protolens_jax.reader.tokens import WordTokenizer
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params, tensor_bytes
from protolens_jax.training.reader_head import as_windows
from protolens_jax.training.resuming import file_for, train_resumably

SCHEDULE = Schedule(rows=16, optimiser="adamw", learning_rate=1e-2)
_STRENGTH = 0.5
"""Halfway between the plain weights and the adapted ones, a classifier beats both (Wortsman et al. 2022)."""
_MOOD_AXES = 16
"""This many principal axes of the adapter's change to a vector hold nearly all that it adds to a classifier."""
_HEAD_GAIN = 6.0
"""The head reads a vector of about this length."""


class Fixed(NamedTuple):
    """What a step does not change.

    Attributes:
        encoder: The plain encoder's parameters.
        adapter: The reader's.
        centre: The mean of the vectors that the windows should have, and `spread` their distance from it.
        wanted: Those vectors, centred and scaled, [windows, D].
        of_people: Whether each window is about people.
    """

    encoder: Params
    adapter: Params
    centre: Any
    spread: Any
    wanted: Any
    of_people: Any


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def window_step(
    module: Transformer, optimiser: optax.GradientTransformation, fixed: Fixed, state: Any, batch: ReaderBatch
) -> Any:
    """Take a step on a batch in which each sentence is one part.

    Only the labels of sentences about people reach the encoder, since its vectors for those are prejudiced. The others
    would collapse its moods onto the three kinds, which costs a classifier most of what it gains.
    """
    weights, moments = state
    same_window = (batch.sentences[:, :, None] == batch.sentences[:, None, :]).astype(jnp.float32)

    def loss(weights: Params) -> jax.Array:
        adapter = mix_adapter(fixed.adapter, weights["mixing"])
        states = token_states(module, fixed.encoder, adapter, batch.tokens, batch.sentences)
        vectors = (unit(same_window @ states) - fixed.centre) / fixed.spread
        distance = jnp.square(vectors - fixed.wanted[batch.parts]).sum(axis=2).mean(where=batch.parts != PAD)

        vectors = jnp.where(fixed.of_people[batch.parts, None], vectors, jax.lax.stop_gradient(vectors))
        logits = _HEAD_GAIN * vectors @ weights["head"]["kernel"] + weights["head"]["bias"]
        return distance + kinds_loss(logits, batch)

    value, gradients = jax.value_and_grad(loss)(weights)
    updates, moments = optimiser.update(gradients, moments, weights)
    return (optax.apply_updates(weights, updates), moments), value


def first_weights(adapter: Params, dim: int) -> Params:
    mixing = {}
    for name, factors in adapter.items():
        layers, rank, _ = factors["up"].shape
        mixing[name] = np.tile(_STRENGTH * np.eye(rank, dtype=np.float32), (layers, 1, 1))
    head = {"kernel": np.zeros((dim, len(Kind)), np.float32), "bias": np.zeros(len(Kind), np.float32)}
    return {"mixing": mixing, "head": head}


def _wanted_vectors(plain: Pretrained, weakened: Pretrained, texts: Sequence[str], cache: Path) -> Any:
    """Give each text's plain vector with its change along the axes of mood added, and those axes, [D, axes]."""

    def encode(encoder: Pretrained) -> np.ndarray:
        return normalised(VectorEncoder(CUTTER, encoder).cached(str(cache)).encode(texts).astype(np.float32))

    vectors = encode(plain)
    changes = encode(weakened) - vectors
    changes -= changes.mean(axis=0)
    axes = np.linalg.eigh(changes.T @ changes)[1][:, -_MOOD_AXES:]
    return normalised(vectors + changes @ axes @ axes.T), axes


def _as_stored(weights: Params, fixed: Fixed) -> Params:
    """Fold the centre and the scale into the head, so that it reads a unit vector."""
    kernel = np.asarray(weights["head"]["kernel"] * _HEAD_GAIN / fixed.spread, np.float32)
    bias = np.asarray(weights["head"]["bias"] - fixed.centre @ kernel, np.float32)
    mixing = {name: np.asarray(matrices, np.float16) for name, matrices in weights["mixing"].items()}
    return {"mixing": mixing, "head": {"kernel": kernel, "bias": bias}}


def train_window_reader(
    encoder: Pretrained, adapter: Params, sentences: Sequence[Sentence], of_people: set[str], folder: Path
) -> Params:
    """Train the `mixing` of the reader's `adapter` and a `head`, with a checkpoint in `folder`.

    `of_people` are the sources of the sentences about people.
    """
    windows = as_windows(sentences)
    weights = first_weights(adapter, encoder.architecture.dim)
    weakened = merge_adapter(encoder, mix_adapter(adapter, weights["mixing"]))
    wanted, axes = _wanted_vectors(encoder, weakened, [window.text for window in windows], folder)
    centre = wanted.mean(axis=0)
    spread = np.sqrt(wanted.var(axis=0).sum())
    are_of_people = np.array([window.source in of_people for window in windows])
    fixed = Fixed(encoder.params, adapter, centre, spread, (wanted - centre) / spread, are_of_people)

    batches = list(reader_batches(windows, WordTokenizer(encoder.tokenizer), SCHEDULE.rows))
    optimiser = make_optimiser(SCHEDULE, len(batches))
    module = Transformer(encoder.architecture, "bfloat16", unrolled=True)
    step = functools.partial(window_step, module, optimiser, jax.device_put(fixed))
    checkpoint = file_for(folder, "windows-{}.safetensors", tensor_bytes(adapter), windows, SCHEDULE)
    weights, _ = train_resumably(step, (weights, optimiser.init(weights)), batches, len(batches), checkpoint)
    return _as_stored(weights, fixed) | {"mood_axes": np.ascontiguousarray(axes, np.float32)}
