"""Tune a transformer's top layers on short requests. The states below them are worked out once, so it is affordable."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.splits import Examples, sample_texts
from protolens_jax.encoders.top_layers import (
    entering_states,
    lower_layers,
    run_top_layers,
    top_layers,
    with_top_layers,
)
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.model.similarity import unit
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.space import centred
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.runtime.transformer import Architecture
from protolens_jax.text.ragged import padded
from protolens_jax.training.optimiser import cosine_rate
from protolens_jax.training.setup import Setup

_LINES = 8
"""A batch has this many lines of tokens, each of which holds several texts."""
_LENGTH = 64
"""A line has this many tokens, which is enough for a request."""
_SLOTS = 96
"""A batch has room for this many texts."""
_PASSES = 3
"""The passes over the texts."""
_FEWEST_STEPS = 300
"""A small data set gets more passes, up to this many steps."""
_MOST_FLOP_ON_CPU = 3e13
"""Tuning may take a few minutes on two cores. An accelerator is allowed a hundred times the work."""
_FEWEST_HELD_OUT = 200
"""Fewer validation rows cannot show whether tuning helped."""
_SCALE = 20.0
"""The cosine classifier's logits are its cosines times this."""
_SMOOTHING = 0.05
"""Label smoothing, which keeps the tuned embeddings from collapsing onto their classes."""
_OPTIMISER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(4e-4, weight_decay=0.01))


class _Batch(NamedTuple):
    """`texts`, [lines, length], is each token's place among the batch's texts. Padding has a place past the last."""

    states: Any
    texts: Any
    labels: Any
    weights: Any


def _pack_batches(
    states: Sequence[np.ndarray], rows: Examples, weights: np.ndarray, order: np.ndarray
) -> Iterator[_Batch]:
    waiting = order.tolist()
    while waiting:
        x = np.zeros((_LINES, _LENGTH, states[0].shape[1]), np.float16)
        texts = np.full((_LINES, _LENGTH), _SLOTS, np.int32)
        filled = np.zeros(_LINES, int)
        taken: list[int] = []
        left = []
        for row in waiting[-_SLOTS:][::-1]:
            line = filled.argmin()
            place = slice(filled[line], filled[line] + len(states[row]))
            if place.stop > _LENGTH:
                left.append(row)
                continue
            x[line, place] = states[row]
            texts[line, place] = len(taken)
            filled[line] = place.stop
            taken.append(row)
        waiting[-_SLOTS:] = left[::-1]
        yield _Batch(x, texts, padded(rows.labels[taken], _SLOTS), padded(weights[taken].astype("f4"), _SLOTS))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def _step(architecture: Architecture, state: Any, batch: _Batch, rate: Any) -> Any:
    def loss(params: Params) -> jax.Array:
        embeddings = run_top_layers(architecture, "float32", params["layers"], batch.states, batch.texts, _SLOTS)
        logits = _SCALE * unit(embeddings - params["centre"]) @ unit(params["classes"]).T
        wanted = optax.smooth_labels(jax.nn.one_hot(batch.labels, logits.shape[1]), _SMOOTHING)
        losses = optax.softmax_cross_entropy(logits, wanted)
        return losses @ batch.weights / batch.weights.sum()

    params, opt_state = state
    updates, opt_state = _OPTIMISER.update(jax.grad(loss)(params), opt_state, params)
    return optax.tree.add_scale(params, rate, updates), opt_state


def _fit_probe(train: np.ndarray, rows: Examples) -> tuple[LogisticRegression, np.ndarray]:
    """A logistic regression on centred embeddings, and their centre."""
    train = normalised(train.astype(np.float32))
    centre = train.mean(axis=0)
    return LogisticRegression(C=30, tol=1e-3).fit(normalised(train - centre), rows.labels), centre


def _train_layers(
    setup: Setup, source: Pretrained, tokens: Tokens, first: Params, count: int, progress: bool
) -> list[Params]:
    """Train the top `count` layers of `source` under a cosine classifier that starts as `first`."""
    states = entering_states(lower_layers(source, count), tokens, _LENGTH)
    params = jax.tree.map(jnp.array, first | {"layers": top_layers(source, count)})
    state = (params, _OPTIMISER.init(params))

    rng = np.random.default_rng(setup.config.train.seed)
    steps = max(_PASSES * int(tokens.sizes.sum()) // (_LINES * _LENGTH), _FEWEST_STEPS)
    weights = setup.train.row_weights(setup.class_weights)
    passes = (_pack_batches(states, setup.train, weights, rng.permutation(len(states))) for _ in itertools.count())
    batches = itertools.islice(itertools.chain.from_iterable(passes), steps)
    for done, batch in enumerate(tqdm(batches, "Tuning the top layers", steps, unit="step", disable=not progress)):
        rate = np.float32(cosine_rate((done + 0.5) / steps))
        state = jax.block_until_ready(_step(source.architecture, state, batch, rate))

    return list(state[0]["layers"])


def _count_layers_to_tune(setup: Setup, source: Pretrained) -> int:
    """There are none unless texts are read whole, the work is affordable and its result can be judged."""
    config = setup.config
    architecture = source.architecture
    suits_the_rows = config.windows.whole and not setup.targets.several and len(setup.validation) >= _FEWEST_HELD_OUT
    if config.distributed.enabled or not (suits_the_rows and setup.can_tune_layers):
        return 0
    count = min(config.encoder.tuned_layers, architecture.layers - 1)
    sample = source.tokenizer(list(sample_texts(setup.train.texts)))
    n_tokens = np.mean([len(ids) for ids in sample]) * len(setup.train)
    forward_flop = n_tokens * architecture.flops_per_token * count / architecture.layers
    flop = 3 * _PASSES * forward_flop  # The backward pass costs twice as much as the forward one.
    most_flop = _MOST_FLOP_ON_CPU if jax.default_backend() == "cpu" else 100 * _MOST_FLOP_ON_CPU
    return count if flop <= most_flop else 0


def tune_top_layers(setup: Setup, *, progress: bool) -> Setup:
    """Tune the transformer, and keep the result if a logistic regression on it gets more held-out rows right."""
    source = setup.pretrained
    if source is None:
        return setup
    count = _count_layers_to_tune(setup, source)
    if not count:
        return setup
    train = [setup.cutter.phrase(text) for text in setup.train.texts]
    held = [setup.cutter.phrase(text) for text in setup.validation.texts]

    def try_encoder(pretrained: Pretrained) -> tuple[float, Params]:
        encoder = VectorEncoder(setup.cutter, pretrained).cached(setup.config.encoder.cache_dir, progress=progress)
        probe, centre = _fit_probe(encoder.encode(train), setup.train)
        score = probe.score(centred(encoder.encode(held), {"centre": centre}), setup.validation.labels)
        classes = np.zeros((len(setup.classes), len(centre)), np.float32)
        classes[probe.classes_] = probe.coef_ if len(probe.coef_) > 1 else np.vstack([-probe.coef_, probe.coef_])
        return score, {"centre": centre, "classes": normalised(classes)}

    score_before, classifier = try_encoder(source)
    layers = _train_layers(setup, source, Tokens.of(source.tokenizer(train)), classifier, count, progress)
    score_after, _ = try_encoder(with_top_layers(source, layers))
    return setup.with_tuned_layers(layers if score_after > score_before else [])
