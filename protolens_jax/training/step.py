"""One step of training: Eq 15, its gradient and the optimiser. These are pure functions of arrays."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from protolens_jax.config import Config, LossConfig, TrainConfig
from protolens_jax.model.losses import diversity_loss, gmm_loss, label_loss, paper_loss, pull_loss
from protolens_jax.model.network import CONSTANTS, MIN_WEIGHT, Network, Output, apply, embed
from protolens_jax.runtime.targets import ONE_LABEL, Targets
from protolens_jax.runtime.tensors import Params

# AdamW, with its own rates for the encoder, the leaning and the head, and the two schedules.

_WARM_UP = 0.03
"""The learning rate rises over this share of the steps, while Adam's estimates settle."""
_LEANING_RATE = 0.25
"""The class MLP's learning rate, over the others'. It has been trained already, and gets worse at the full rate."""


@functools.lru_cache(maxsize=16)  # The same object again lets a second fit use the steps compiled for the first.
def _optimiser(
    rate: float, encoder_rate: float, decay: float, head_rate: float, leaning: bool
) -> optax.GradientTransformation:
    special = {} if head_rate == 1 else {"head": optax.adam(rate * head_rate)}
    special |= {"leaning": optax.adamw(rate * _LEANING_RATE, weight_decay=decay)} if leaning else {}

    def group(path: tuple[Any, ...], _: Any) -> str:
        return str(path[0].key) if path[0].key in ("encoder", *special) else "rest"

    groups = {"rest": optax.adamw(rate, weight_decay=decay), "encoder": optax.adamw(encoder_rate, weight_decay=decay)}
    return optax.partition(groups | special, functools.partial(jax.tree.map_with_path, group))


def make_optimiser(config: Config, targets: Targets) -> optax.GradientTransformation:
    """The optimiser at its peak learning rates. `rate_factor` scales each of its updates."""
    encoder_rate = config.encoder.learning_rate if config.encoder.fine_tune else config.train.learning_rate
    return _optimiser(
        config.train.learning_rate,
        encoder_rate,
        config.train.weight_decay,
        targets.head_rate,
        config.model.score == "nearest",
    )


def rate_factor(config: TrainConfig, epochs_done: float) -> float:
    """The share of the peak learning rate that applies after this many epochs."""
    if config.schedule == "steps":
        return 0.9 ** (epochs_done // 10)
    return cosine_rate(epochs_done / config.epochs)


def cosine_rate(done: float) -> float:
    """A warm-up and a cosine decay, once this share of the steps is `done`."""
    return min(done / _WARM_UP, 1.0) * 0.5 * (1.0 + math.cos(math.pi * done))


# Eq 15 and one optimiser step. Pure functions of arrays.

_GMM_SAMPLE = 8
"""All prototypes share the mixture's MLP, so in training this many at random estimate Eq 13 well, and far faster."""


class Batch(NamedTuple):
    """Padded texts.

    Attributes:
        inputs: Window embeddings, [B, T, D], or the inputs of the network's encoder.
        counts: The windows in each text.
        labels: The number of each text's class.
        weights: How much each text counts. A row of weight zero is padding.
    """

    inputs: Any
    counts: Int[Array, " B"]
    labels: Int[Array, " B"]
    weights: Float[Array, " B"]


class TrainState(NamedTuple):
    """What changes from step to step. `params` are trained, and `frozen` are not.

    `anchors` are inputs, [K, 1, ...]: each prototype's phrase. `signs`, [K, C], hold each of the head's
    weights above zero (1) or below it (-1), or leave it free (0). In the default network, they only
    say which class each belongs to.
    """

    step: Int[Array, ""]
    params: Params
    frozen: Params
    opt_state: optax.OptState
    anchors: Any
    signs: Any
    key: Array


ExtraLoss = Callable[[Params, Output, Batch], Float[Array, "*B"]]
"""A further term of the loss: one number, or one for each text."""


@dataclasses.dataclass(frozen=True)
class Objective:
    """What a step minimises. It is hashable, and static under `jit`.

    Attributes:
        network: The model's shape.
        weights: Of the terms of the loss.
        extra: A further term, `(params, output, batch) -> array`.
        accumulate: Pieces that a batch is split into, to save memory. They give the same step as the whole.
        targets: The loss that goes with the labels.
    """

    network: Network
    weights: LossConfig = dataclasses.field(default_factory=LossConfig)
    extra: ExtraLoss | None = None
    accumulate: int = 1
    targets: Targets = ONE_LABEL


def init_state(
    params: Params,
    optimizer: optax.GradientTransformation,
    key: Array,
    *,
    anchors: Any = None,
    signs: Any = None,
    train_encoder: bool = True,
) -> TrainState:
    """The state before the first step.

    Args:
        params: From `init`.
        optimizer: Any Optax optimiser.
        key: Seeds the dropout and noise of every step.
        anchors: Each prototype's phrase as network inputs, [K, 1, ...]. The default network's prototypes are
            then those phrases' vectors, and the paper's are pulled towards them. Without them, prototypes are free.
        signs: See `TrainState`.
        train_encoder: Whether the parameters of the network's encoder are trained.

    Returns:
        A state whose `params | frozen` are all the parameters.
    """
    if signs is not None and "owners" in params:
        owners = jnp.where((signs > 0).sum(axis=1, keepdims=True) == 1, signs > 0, params["owners"])
        kernel = owners * params["head"]["kernel"].sum(axis=1, keepdims=True)
        params = params | {"owners": owners, "head": params["head"] | {"kernel": kernel}}
    fixed = CONSTANTS if train_encoder else (*CONSTANTS, "encoder")
    trained = {name: value for name, value in params.items() if name not in fixed}
    frozen = {name: value for name, value in params.items() if name in fixed}
    return TrainState(jnp.zeros((), jnp.int32), trained, frozen, optimizer.init(trained), anchors, signs, key)


def total_loss(
    objective: Objective, params: Params, batch: Batch, *, anchors: Any = None, key: Array | None = None
) -> tuple[Float[Array, ""], Mapping[str, Array]]:
    """Eq 15, with the pull loss for the paper's network.

    Args:
        objective: The network and the terms' weights.
        params: All the network's parameters.
        batch: The texts.
        anchors: As for `init_state`.
        key: Turns on dropout, noise and the soft choice of the nearest prototype.

    Returns:
        The loss, as a weighted mean over the batch, and a dict of its unweighted terms, with `loss` and `accuracy`.
    """
    weights, targets = objective.weights, objective.targets
    phrases = None if anchors is None else embed(objective.network, params, anchors)[:, 0]
    if prototypes_are_phrases := phrases is not None and objective.network.prototypes_are_phrases:
        params = params | {"prototypes": phrases}
    output = apply(objective.network, params, batch.inputs, batch.counts, key=key)

    def mean(values: Array) -> Array:
        return (values * batch.weights).sum() / jnp.maximum(batch.weights.sum(), 1e-12)

    curve, mixture = output.curve, output.mixture
    if key is not None and curve.shape[-1] > _GMM_SAMPLE:
        some = jax.random.randint(jax.random.fold_in(key, 1), (_GMM_SAMPLE,), 0, curve.shape[-1])
        curve, mixture = jax.tree.map(lambda x: x[..., some], (jax.lax.stop_gradient(curve), mixture))
    gmm = gmm_loss(curve, mixture, batch.counts, temperature=weights.temperature, sparsity=weights.sparsity)
    terms = {
        "cross_entropy": mean(label_loss(output.logits, batch.labels, targets)),
        "gmm": mean(gmm),
        # Phrases were chosen to differ, and this could only make them lean less.
        "diversity": jnp.zeros(()) if prototypes_are_phrases else diversity_loss(params["prototypes"]),
    }
    loss = paper_loss(**terms, alpha=weights.gmm, beta=weights.diversity)
    if phrases is not None and weights.pull and not prototypes_are_phrases:
        terms["pull"] = pull_loss(params["prototypes"], phrases)
        loss += weights.pull * targets.loss_scale * terms["pull"]
    if objective.extra is not None:
        terms["extra"] = mean(objective.extra(params, output, batch))
        loss += terms["extra"]
    return loss, terms | {"loss": loss, "accuracy": mean(targets.correct(output.logits, batch.labels))}


def _gradients(objective: Objective, state: TrainState, batch: Batch) -> tuple[Params, Mapping[str, Array]]:
    def of_piece(piece: Batch, number: Array | int) -> Any:
        def loss(params: Params) -> Any:
            key = jax.random.fold_in(jax.random.fold_in(state.key, state.step), number)
            return total_loss(objective, state.frozen | params, piece, anchors=state.anchors, key=key)

        return jax.grad(loss, has_aux=True)(state.params)

    n = objective.accumulate
    if n == 1:
        return of_piece(batch, 0)
    if len(batch.labels) % n:
        raise ValueError(f"A batch of {len(batch.labels)} rows does not split into {n} pieces; pad it with weight 0.")

    def add(total: Any, numbered: tuple[Batch, Array]) -> tuple[Any, None]:
        share = numbered[0].weights.sum() / jnp.maximum(batch.weights.sum(), 1e-12)
        return optax.tree.add_scale(total, share, of_piece(*numbered)), None

    # A piece takes every nth row, so that each device has a share of each piece.
    pieces = jax.tree.map(lambda x: x.reshape(-1, n, *x.shape[1:]).swapaxes(0, 1), batch)
    zeros = optax.tree.zeros_like(jax.eval_shape(of_piece, jax.tree.map(lambda x: x[0], pieces), 0))
    return jax.lax.scan(add, zeros, (pieces, jnp.arange(n)))[0]


@functools.partial(jax.jit, static_argnums=(0, 1))
def train_step(
    objective: Objective, optimizer: optax.GradientTransformation, state: TrainState, batch: Batch, rate: float = 1.0
) -> tuple[TrainState, Mapping[str, Array]]:
    """One update. It is jitted.

    Args:
        objective: What to minimise.
        optimizer: The one that `state` was made with.
        state: From `init_state` or from the last step.
        batch: The texts.
        rate: Scales the update, for a schedule.

    Returns:
        The next state, and the terms of `total_loss` before the update.
    """
    gradients, terms = _gradients(objective, state, batch)
    updates, opt_state = optimizer.update(gradients, state.opt_state, state.params)
    params = optax.tree.add_scale(state.params, rate, updates)
    if (
        state.anchors is not None
        and objective.network.prototypes_are_phrases
        and "encoder" not in state.frozen | params
    ):
        params["prototypes"] = embed(objective.network, state.frozen | params, state.anchors)[:, 0]
    kernel = params["head"]["kernel"]
    if "owners" in state.frozen:
        own = state.frozen["owners"] * jnp.maximum(kernel, MIN_WEIGHT)
        # Among rival classes the bias stays their prior, so that an absence is never evidence.
        params["head"] = {
            "kernel": own,
            "bias": (params if objective.targets.several else state.params)["head"]["bias"],
        }
    elif state.signs is not None:
        params["head"]["kernel"] = jnp.where(kernel * state.signs < 0, 0.0, kernel)
    return state._replace(step=state.step + 1, params=params, opt_state=opt_state), terms
