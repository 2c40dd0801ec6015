"""Train an adapter and a head on an encoder, for the opinion reader or for its teacher."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.pretraining.reader_examples import reader_batches
from protolens_jax.pretraining.reader_loss import ReaderBatch, as_stored, first_weights, reader_loss, token_logits
from protolens_jax.pretraining.resuming import file_for, train_resumably
from protolens_jax.pretraining.sources import Sentence
from protolens_jax.reader.tokens import WordTokenizer
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params

_WARM_UP = 0.05
"""The learning rate rises over this share of the steps, and then falls to zero."""


class Schedule(NamedTuple):
    """The `rows` of tokens in a batch, and the highest `learning_rate`."""

    rows: int
    learning_rate: float


def make_optimiser(learning_rate: float, steps: int) -> optax.GradientTransformation:
    rising = max(round(_WARM_UP * steps), 1)
    rates = [optax.linear_schedule(0, learning_rate, rising), optax.linear_schedule(learning_rate, 0, steps - rising)]
    rate = optax.join_schedules(rates, [rising])
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, b2=0.98, weight_decay=0.05))


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def reader_step(
    module: Transformer, optimiser: optax.GradientTransformation, encoder: Params, state: Any, batch: ReaderBatch
) -> Any:
    weights, moments = state

    def loss(weights: Params) -> jax.Array:
        return reader_loss(token_logits(module, encoder, weights, batch), batch)

    value, gradients = jax.value_and_grad(loss)(weights)
    updates, moments = optimiser.update(gradients, moments, weights)
    return (optax.apply_updates(weights, updates), moments), value


def train_reader(encoder: Pretrained, sentences: Sequence[Sentence], schedule: Schedule, folder: Path) -> Params:
    """Take one pass over the sentences in their order, with a checkpoint in `folder`."""
    batches = list(reader_batches(sentences, WordTokenizer(encoder.tokenizer), schedule.rows))
    optimiser = make_optimiser(schedule.learning_rate, len(batches))
    weights = first_weights(encoder.params, np.random.default_rng(0))
    module = Transformer(encoder.architecture, "bfloat16", unrolled=True)
    step = functools.partial(reader_step, module, optimiser, jax.device_put(encoder.params))

    checkpoint = file_for(folder, "checkpoint-{}.safetensors", encoder.weights_digest, sentences, schedule)
    weights, _ = train_resumably(step, (weights, optimiser.init(weights)), batches, len(batches), checkpoint)
    return as_stored(weights)
