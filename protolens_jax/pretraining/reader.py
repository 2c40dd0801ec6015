"""Train an adapter and a head on an encoder, for the opinion reader or for one of its teachers."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import optax

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.pretraining.reader_examples import reader_batches
from protolens_jax.pretraining.reader_loss import ReaderBatch, as_stored, first_weights, reader_loss, token_logits
from protolens_jax.reader.sentences import Sentence
from protolens_jax.reader.tokens import WordTokenizer
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.resuming import file_for, train_resumably

_WARM_UP = 0.05
"""The learning rate rises over this share of the steps, and then falls to zero."""
_B2 = 0.98
_DECAY = 0.05
_ADAMS_RMS = 0.2
"""Muon's updates are scaled to this size, which is about that of AdamW's."""
_LATER_SHARE = 0.75
"""A later stage keeps this share of its change to the weights, so that it forgets less (Wortsman et al. 2022)."""


class Schedule(NamedTuple):
    """The `rows` of tokens in a batch, the `optimiser` and its highest `learning_rate`."""

    rows: int
    optimiser: Literal["adamw", "muon"]
    learning_rate: float


class Stage(NamedTuple):
    """One run of the `schedule` over the `sentences`, in their order."""

    sentences: Sequence[Sentence]
    schedule: Schedule


def _muon(rate: optax.Schedule) -> optax.GradientTransformation:
    """Orthogonalise the updates of each layer's factors, which fits more in the same steps. AdamW trains the head."""

    def matrices(weights: Params) -> Any:
        of_a_layer = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
        return jax.tree.map(lambda array: of_a_layer if array.ndim == 3 else None, weights)

    return optax.contrib.muon(
        rate, weight_decay=_DECAY, adam_b2=_B2, muon_weight_dimension_numbers=matrices, consistent_rms=_ADAMS_RMS
    )


def make_optimiser(schedule: Schedule, steps: int) -> optax.GradientTransformation:
    rising = max(round(_WARM_UP * steps), 1)
    rise = optax.linear_schedule(0, schedule.learning_rate, rising)
    fall = optax.linear_schedule(schedule.learning_rate, 0, steps - rising)
    rate = optax.join_schedules([rise, fall], [rising])
    update = _muon(rate) if schedule.optimiser == "muon" else optax.adamw(rate, b2=_B2, weight_decay=_DECAY)
    return optax.chain(optax.clip_by_global_norm(1.0), update)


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


def _train_stage(encoder: Pretrained, weights: Params, stage: Stage, checkpoint: Path) -> Params:
    batches = list(reader_batches(stage.sentences, WordTokenizer(encoder.tokenizer), stage.schedule.rows))
    optimiser = make_optimiser(stage.schedule, len(batches))
    module = Transformer(encoder.architecture, "bfloat16", unrolled=True)
    step = functools.partial(reader_step, module, optimiser, jax.device_put(encoder.params))
    weights, _ = train_resumably(step, (weights, optimiser.init(weights)), batches, len(batches), checkpoint)
    return weights


def train_reader(encoder: Pretrained, rank: int, stages: Sequence[Stage], folder: Path) -> Params:
    """Train an adapter of this `rank` through the stages, each of which has a checkpoint in `folder`."""
    weights = first_weights(encoder.params, rank, np.random.default_rng(0))
    for done, stage in enumerate(stages, 1):
        checkpoint = file_for(folder, "checkpoint-{}.safetensors", encoder.weights_digest, rank, list(stages[:done]))
        trained = _train_stage(encoder, weights, stage, checkpoint)
        weights = trained if done == 1 else optax.incremental_update(trained, weights, _LATER_SHARE)
    return as_stored(weights)
