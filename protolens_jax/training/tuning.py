"""Tune a transformer's top layers on short requests. The states below them are worked out once, so it is affordable."""

import dataclasses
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
from protolens_jax.encoders.transformer import BertLayer
from protolens_jax.encoders.vectors import VectorEncoder, engine_of
from protolens_jax.model.network import unit
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.score import centred, normalised
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.transformer import Architecture, Tokens
from protolens_jax.text.ragged import padded
from protolens_jax.training.setup import Setup
from protolens_jax.training.step import cosine_rate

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
_MOST_FLOP = {"cpu": 3e13}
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


def _batches(states: Sequence[np.ndarray], rows: Examples, weights: np.ndarray, order: np.ndarray) -> Iterator[_Batch]:
    waiting = order.tolist()
    while waiting:
        x, texts = np.zeros((_LINES, _LENGTH, states[0].shape[1]), np.float16), np.full((_LINES, _LENGTH), _SLOTS, "i4")
        filled, taken, left = np.zeros(_LINES, int), list[int](), []
        for row in waiting[-_SLOTS:][::-1]:
            line, size = filled.argmin(), len(states[row])
            if filled[line] + size > _LENGTH:
                left.append(row)
                continue
            x[line, filled[line] :][:size], texts[line, filled[line] :][:size] = states[row], len(taken)
            filled[line] += size
            taken.append(row)
        waiting[-_SLOTS:] = left[::-1]
        yield _Batch(x, texts, padded(rows.labels[taken], _SLOTS), padded(weights[taken].astype("f4"), _SLOTS))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=COMPILER_OPTIONS)
def _step(architecture: Architecture, state: Any, batch: _Batch, rate: Any) -> Any:
    bias = jnp.where(batch.texts[:, None, None, :, None] == batch.texts[:, None, None, None, :], 0.0, -1e9)
    members = jax.nn.one_hot(batch.texts.ravel(), _SLOTS).T

    def loss(params: Params) -> jax.Array:
        x: Any = batch.states.astype("float32").reshape(-1, architecture.dim)
        for layer in params["layers"]:
            x, _ = BertLayer(architecture, "float32").apply({"params": layer}, x, bias)
        logits = _SCALE * unit(unit(members @ x) - params["centre"]) @ unit(params["classes"]).T
        wanted = optax.smooth_labels(jax.nn.one_hot(batch.labels, logits.shape[1]), _SMOOTHING)
        return optax.softmax_cross_entropy(logits, wanted) @ batch.weights / batch.weights.sum()

    updates, opt_state = _OPTIMISER.update(jax.grad(loss)(state[0]), state[1], state[0])
    return optax.tree.add_scale(state[0], rate, updates), opt_state


def _probe(train: np.ndarray, rows: Examples) -> tuple[LogisticRegression, np.ndarray]:
    """A logistic regression on centred embeddings, and their centre."""
    centre = (train := normalised(train.astype(np.float32))).mean(axis=0)
    return LogisticRegression(C=30, tol=1e-3).fit(normalised(train - centre), rows.labels), centre


def _tuned(setup: Setup, source: Pretrained, tokens: Tokens, first: Params, count: int, progress: bool) -> Pretrained:
    """Train the top `count` layers of `source` under a cosine classifier that starts as `first`."""
    architecture, layers = source.architecture, source.params["layers"]
    below = dataclasses.replace(architecture, layers=architecture.layers - count)
    lower = dataclasses.replace(
        source, architecture=below, params=source.params | {"layers": _some(layers, slice(-count))}
    )
    each = np.array_split(np.arange(len(tokens.sizes)), len(tokens.sizes) // 2000 + 1)
    states = [x[:_LENGTH].astype(np.float16) for some in each for x in engine_of(lower).token_states(tokens.take(some))]
    params = jax.tree.map(jnp.array, first | {"layers": [_some(layers, at) for at in range(-count, 0)]})
    state, rng = (params, _OPTIMISER.init(params)), np.random.default_rng(setup.config.train.seed)
    steps = max(_PASSES * int(tokens.sizes.sum()) // (_LINES * _LENGTH), _FEWEST_STEPS)
    weights = setup.train.row_weights(setup.class_weights)
    passes = (_batches(states, setup.train, weights, rng.permutation(len(states))) for _ in itertools.count())
    batches = itertools.islice(itertools.chain.from_iterable(passes), steps)
    for done, batch in enumerate(tqdm(batches, "Tuning the top layers", steps, unit="step", disable=not progress)):
        state = jax.block_until_ready(_step(architecture, state, batch, np.float32(cosine_rate((done + 0.5) / steps))))
    stacked = jax.tree.map(
        lambda old, *new: np.concatenate([old[:-count], np.stack(new).astype(np.float16)]), layers, *state[0]["layers"]
    )
    return dataclasses.replace(source, params=source.params | {"layers": stacked})


def _some(layers: Params, which: slice | int) -> Any:
    return jax.tree.map(lambda x: x[which], layers)


def layers_to_tune(setup: Setup) -> int:
    """Count the layers to tune. There are none unless texts are read whole, the work is affordable and it can be
    judged.
    """
    config, source = setup.config, setup.pretrained
    if source is None or setup.earlier or not config.windows.whole or len(setup.validation) < _FEWEST_HELD_OUT:
        return 0
    architecture, encoder = source.architecture, config.encoder
    plain = architecture.has_graph and not architecture.relative_buckets and architecture.pooling == "mean"
    frozen = encoder.kind != "light" and not encoder.fine_tune and config.model.score == "nearest"
    if not (plain and frozen and setup.train.labels.ndim == 1 and not config.distributed.enabled):
        return 0
    count = min(encoder.tuned_layers, architecture.layers - 1)
    tokens = np.mean(list(map(len, source.tokenizer(list(sample_texts(setup.train.texts)))))) * len(setup.train)
    flop = 3 * _PASSES * tokens * architecture.flops_per_token * count / architecture.layers
    return count * bool(flop <= _MOST_FLOP.get(jax.default_backend(), 100 * _MOST_FLOP["cpu"]))


def with_tuned_layers(setup: Setup, *, progress: bool) -> Setup:
    """Tune the transformer, and keep the result if a logistic regression on it gets more held-out rows right."""
    if not (count := layers_to_tune(setup)) or (source := setup.pretrained) is None:
        return setup
    train, held = ([setup.cutter.phrase(text) for text in rows.texts] for rows in (setup.train, setup.validation))

    def tried(pretrained: Pretrained) -> tuple[float, Params]:
        encoder = VectorEncoder(setup.cutter, pretrained).cached(setup.config.encoder.cache_dir, progress=progress)
        probe, centre = _probe(encoder.encode(train), setup.train)
        score = probe.score(centred(encoder.encode(held), {"centre": centre}), setup.validation.labels)
        classes = np.zeros((len(setup.classes), len(centre)), np.float32)
        classes[probe.classes_] = probe.coef_ if len(probe.coef_) > 1 else np.vstack([-probe.coef_, probe.coef_])
        return score, {"centre": centre, "classes": normalised(classes)}

    before, first = tried(source)
    tuned = _tuned(setup, source, Tokens.of(source.tokenizer(train)), first, count, progress)
    if tried(tuned)[0] > before:
        return dataclasses.replace(
            setup, pretrained=tuned, config=setup.config.updated({"encoder.tuned_layers": count})
        )
    return dataclasses.replace(setup, config=setup.config.updated({"encoder.tuned_layers": 0}))
