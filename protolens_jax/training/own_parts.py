"""Refuse, before any long work, a user's network or head that could not be explained or saved."""

import warnings
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import Array

from protolens_jax.model.base import CONSTANTS, BaseNetwork, Output
from protolens_jax.model.forward import apply_with_inner, jitted_embed, random_params, without_encoder
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning
from protolens_jax.runtime.heads import Head, Linear
from protolens_jax.runtime.targets import Targets
from protolens_jax.training.head_task import HeadTask, Scored

_TEXTS = 3
"""A user's network is tried on this many texts, of different lengths."""
_WINDOWS = 6
"""The longest has this many windows."""
_apply = jax.jit(apply_with_inner, static_argnums=0)


def check_network(network: BaseNetwork) -> None:
    """Refuse a user's network that could not be explained. It runs on random windows, with random parameters."""
    bare = without_encoder(network)
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(_TEXTS, _WINDOWS, bare.dim)).astype(np.float32) + 1.0
    counts = np.array([_WINDOWS, _WINDOWS - 2, 1], np.int32)
    params = random_params(bare, 0)
    moved = {name: value for name, value in params.items() if name not in CONSTANTS}
    params |= jax.tree.map(lambda x: x + rng.normal(scale=0.3 / bare.dim**0.5, size=x.shape).astype(x.dtype), moved)
    vectors = np.asarray(jitted_embed(bare, params, windows)).reshape(-1, bare.width)
    params["prototypes"] = np.resize(vectors, (bare.config.n_prototypes, bare.width))  # So that windows match.
    output, inner = _apply(bare, params, windows, counts)
    if fault := _find_fault(output, inner, Linear.of(params), counts):
        raise ProtoLensError(f"{type(network).__name__} cannot be explained: {fault}. See docs/python.md.")
    windows[:, 0] = -windows[:, 0]
    changed, _ = _apply(bare, params, windows, counts)
    if not np.allclose(changed.curve[:, 1:], output.curve[:, 1:], atol=1e-4):
        message = f"In {type(network).__name__}, a window's similarity depends on other windows, so a span is not all"
        warnings.warn(f"{message} that was scored.", ProtoLensWarning, stacklevel=4)


def _find_fault(output: Output, inner: Mapping[str, Array], head: Linear, counts: np.ndarray) -> str | None:
    steps = "Change `embed`, `compare`, `match` or `span_rule` and leave `__call__` alone, or give a head of your own"
    if "shares" not in inner or not np.isfinite(output.logits).all():
        return f"it gives no finite shares. {steps}"
    shares = np.asarray(inner["shares"])
    if shares[np.arange(_WINDOWS) >= counts[:, None]].any():
        return "it gives shares to padding. `match` and `span_rule` must return zero beyond each text's `counts`"
    if not np.allclose(shares.sum(axis=1), output.scores, rtol=1e-3, atol=1e-4):
        return f"its scores are not the sum of its shares. {steps}"
    if not np.allclose(head.logits(np.asarray(output.scores)), output.logits, rtol=1e-3, atol=1e-3):
        return f"its logits are not its linear head's. {steps}"
    return None


def _make_up_head_task(network: BaseNetwork, targets: Targets) -> HeadTask:
    """Draw sparse scores, in which a prototype is more often present in the rows of its own class."""
    n_classes = network.n_classes
    rng = np.random.default_rng(0)
    numbers = np.arange(10 * max(n_classes, 10)) % n_classes
    owners = np.arange(network.config.n_prototypes) % n_classes
    chances = 0.2 + 0.5 * (numbers[:, None] == owners)
    scores = rng.random(chances.shape) * (rng.random(chances.shape) < chances)
    labels = np.eye(n_classes, dtype=bool)[numbers] if targets.several else numbers
    rows = Scored(scores.astype(np.float32), labels, np.ones(len(numbers)))
    return HeadTask(rows, rows, n_classes, owners, network.config, None, targets)


def check_head(head_type: type[Head], network: BaseNetwork, targets: Targets) -> None:
    """Refuse a user's head that could not be explained or saved. It is fitted to made-up scores."""
    name = head_type.__name__
    n_classes = network.n_classes
    task = _make_up_head_task(network, targets)
    head = head_type.fit(task)
    some = task.train.scores[:8]
    if not isinstance(head, head_type) or np.shape(head.logits(some)) != (len(some), n_classes):
        raise ProtoLensError(f"{name}.fit must return a {name}, whose logits are [texts, classes].")
    for row, logits in zip(some, head.logits(some), strict=True):
        baseline, effects = head.effects(row)
        if not np.allclose(baseline + effects[row != 0].sum(axis=0), logits, rtol=1e-3, atol=1e-3):
            raise ProtoLensError(
                f"{name} cannot be explained: a text's logits must be finite, depend on its own scores "
                "alone, and be the sum of the `effects` of those that are not zero."
            )
    if any(array.dtype.kind not in "biuf" for array in jax.tree.leaves(head.stored())):
        raise ProtoLensError(f"{name} cannot be saved: each of its fields must be a number or an array of numbers.")
