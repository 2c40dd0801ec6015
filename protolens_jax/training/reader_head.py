"""Refit the head that reads windows, so that it is sure that a fact about a person is no opinion.

Among all the other sentences, it only learns to call such a fact neutral by a small margin. But a classifier counts a
window unless the head is sure, so the doubt would be enough to make one word for a person a complaint.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.reader import CUTTER
from protolens_jax.reader.sentences import Sentence
from protolens_jax.reader.windows import WindowReader
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.moods import reader_verdicts
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params

_PEOPLE_WEIGHT = 7.0
"""The sentences about people weigh this much beside all the others. With more, mild complaints stop counting."""
_STEPS = 300
_OPTIMISER = optax.adam(optax.cosine_decay_schedule(0.1, _STEPS))


def as_windows(sentences: Sequence[Sentence]) -> list[Sentence]:
    """Make each part a sentence of its own, spelled as the classifier gives a window to its encoder."""
    windows = [
        Sentence((part._replace(text=CUTTER.phrase(part.text)),), sentence.source)
        for sentence in sentences
        for part in sentence.parts
    ]
    random.Random(0).shuffle(windows)
    return [window for window in windows if window.text]


def encode_windows(source: Pretrained, windows: Sequence[Sentence], cache: Path) -> np.ndarray:
    encoder = VectorEncoder(CUTTER, source).cached(str(cache))
    return normalised(encoder.encode([window.text for window in windows]).astype(np.float32))


def fit_head(head: Params, vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Params:
    """Minimise the weighted cross-entropy, by a change to `head` that is learned on standardised vectors."""
    centre = vectors.mean(axis=0)
    spread = np.sqrt(vectors.var(axis=0).sum())
    standardised = (vectors - centre) / spread
    first_logits = vectors @ head["kernel"] + head["bias"]

    def loss(change: Params) -> Any:
        logits = first_logits + standardised @ change["kernel"] + change["bias"]
        return optax.softmax_cross_entropy(logits, targets) @ weights

    @jax.jit
    def step(change: Params, moments: Any) -> Any:
        updates, moments = _OPTIMISER.update(jax.grad(loss)(change), moments)
        return optax.apply_updates(change, updates), moments

    change: Any = jax.tree.map(np.zeros_like, head)
    moments = _OPTIMISER.init(change)
    for _ in range(_STEPS):
        change, moments = step(change, moments)

    kernel = np.asarray(change["kernel"]) / spread
    bias = np.asarray(change["bias"]) - centre @ kernel
    return {"kernel": head["kernel"] + kernel, "bias": head["bias"] + bias}


def refit_head(
    reader: WindowReader,
    people: Sequence[Sentence],
    others: Sequence[Sentence],
    cache: Path,
    *,
    people_weight: float = _PEOPLE_WEIGHT,
) -> Params:
    """Give a head that calls the plain facts among `people` neutral, and keeps the reader's verdicts on all else."""
    of_people = as_windows(people)
    of_others = as_windows(others)
    vectors = encode_windows(reader.encoder, of_people + of_others, cache)

    targets = reader_verdicts(vectors, reader.head)
    facts = [at for at, window in enumerate(of_people) if window.parts[0].kind == Kind.NEUTRAL]
    targets[facts] = np.eye(len(Kind))[Kind.NEUTRAL]

    counts = np.array([len(of_people), len(of_others)])
    weights = np.repeat(np.array([people_weight, 1]) / counts, counts)
    return fit_head(reader.head, vectors, targets, weights.astype(np.float32))
