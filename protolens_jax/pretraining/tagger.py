"""Train the tagger."""

import functools
import itertools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.decomposition import PCA

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.pretraining.fillers import Fillers
from protolens_jax.pretraining.tagger_examples import Frames, TaggerBatch, tagger_batch
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.quantise import quantise
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.tagger.network import DILATIONS, Spellings, Tag, tag_logits, word_vectors
from protolens_jax.tagger.spelling import GRAM_BUCKETS, SHAPES, Speller
from protolens_jax.training.resuming import file_for, train_resumably

_EMBEDDING_DIM = 640
_PIECE_DIM = 48
_GRAM_DIM = 16
_SHAPE_DIM = 16
_HIDDEN = 256
_WIDTH = 80
_DROPOUT = 0.15
_FORGOTTEN = 0.07
"""This share of the words keep only their shape, so that the tagger learns to go by the words around them too."""
_LEARNING_RATE = 4e-3


def embed_pieces(encoder: Pretrained) -> np.ndarray:
    """Describe each piece of the vocabulary by its first vector in `encoder`, and by the embedding of it alone."""
    opening, closing = encoder.tokenizer.backend.encode("").ids
    first = encoder.params["tokens"]
    last = encoder.engine.encode(Tokens.of([[opening, piece, closing] for piece in range(len(first))]))
    both = np.hstack([vectors / vectors.std(axis=0).mean() for vectors in (first, last)])
    reduced = PCA(min(_EMBEDDING_DIM, *both.shape), svd_solver="covariance_eigh").fit_transform(both)
    return np.asarray(reduced / reduced.std(), np.float32)


def first_weights(encoder_dim: int, rng: np.random.Generator) -> Params:
    def normal(rows: int, columns: int, scale: float) -> np.ndarray:
        return rng.normal(0, scale, (rows, columns)).astype(np.float32)

    def dense(inputs: int, outputs: int) -> Params:
        return {"kernel": normal(inputs, outputs, inputs**-0.5), "bias": np.zeros(outputs, np.float32)}

    return {
        "projection": normal(encoder_dim, _PIECE_DIM, encoder_dim**-0.5),
        "grams": normal(GRAM_BUCKETS, _GRAM_DIM, 0.1),
        "shapes": normal(SHAPES, _SHAPE_DIM, 1.0),
        "expand": dense(2 * _PIECE_DIM + _GRAM_DIM + _SHAPE_DIM, _HIDDEN),
        "contract": dense(_HIDDEN, _WIDTH),
        "layers": {str(number): dense(3 * _WIDTH, _WIDTH) for number in range(len(DILATIONS))},
        "head": dense(_WIDTH, len(Tag)),
    }


def make_optimiser(steps: int) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(0.0, _LEARNING_RATE, steps // 20, steps)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=0.05))


@functools.partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def tagger_step(steps: int, embeddings: jax.Array, state: Any, batch: TaggerBatch, seed: Any) -> Any:
    """The pieces' vectors are a learned projection of fixed `embeddings`, so a piece that no sentence has gets one."""
    weights, moments = state
    forgetting, dropping = jax.random.split(jax.random.key(seed))
    remembered = jax.random.bernoulli(forgetting, 1 - _FORGOTTEN, batch.present.shape)
    pieces, grams, shapes = batch.spellings
    spellings = Spellings(pieces * remembered, grams * remembered, shapes)

    def loss(weights: Params) -> jax.Array:
        vectors = word_vectors(weights | {"pieces": embeddings @ weights["projection"]}, spellings, jnp)
        vectors *= jax.random.bernoulli(dropping, 1 - _DROPOUT, vectors.shape) / (1 - _DROPOUT)
        logits = tag_logits(weights, vectors, batch.present, jnp)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch.tags)
        return jnp.average(losses, weights=batch.present[:, 0])

    value, gradients = jax.value_and_grad(loss)(weights)
    updates, moments = make_optimiser(steps).update(gradients, moments, weights)
    return (optax.apply_updates(weights, updates), moments), value


def _as_stored(weights: Params, embeddings: np.ndarray, vocabulary: list[str]) -> Params:
    """Round the pieces' vectors to eight bits, and all else to half precision."""
    pieces, step = quantise(embeddings @ np.asarray(weights["projection"]), axis=0)
    network = jax.tree.map(lambda array: np.asarray(array, np.float16), weights)
    del network["projection"]
    network["pieces"] = pieces
    return {"network": network, "step": step, "vocabulary": np.frombuffer("\n".join(vocabulary).encode(), np.uint8)}


def train_tagger(encoder: Pretrained, frames: Frames, fillers: Fillers, steps: int, folder: Path) -> Params:
    """Train the tagger on what `encoder` knows of its vocabulary, and give it as `Tagger` takes it."""
    backend = encoder.tokenizer.backend
    vocabulary = [backend.id_to_token(number) for number in range(backend.get_vocab_size())]
    speller = Speller(vocabulary)
    embeddings = embed_pieces(encoder)
    on_device = jax.device_put(embeddings)

    def step(state: Any, seed: int) -> Any:
        return tagger_step(steps, on_device, state, tagger_batch(frames, fillers, speller, seed), seed)

    weights = first_weights(embeddings.shape[1], np.random.default_rng(0))
    state = weights, make_optimiser(steps).init(weights)
    checkpoint = file_for(folder, "checkpoint-{}.safetensors", encoder.weights_digest, frames, vars(fillers), steps)
    weights, _ = train_resumably(step, state, itertools.count(), steps, checkpoint)
    return _as_stored(weights, embeddings, vocabulary)
