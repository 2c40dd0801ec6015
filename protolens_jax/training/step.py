"""One step of training: the loss, its gradient and the update. These are pure functions of arrays."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from protolens_jax.config.settings import LossConfig
from protolens_jax.model.base import CONSTANTS, BaseNetwork, LossInputs, Output, Term
from protolens_jax.model.forward import apply, embed
from protolens_jax.model.losses import label_loss
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.targets import ONE_LABEL, Targets
from protolens_jax.runtime.tensors import Params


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


class OwnTerm(NamedTuple):
    """A term that a recipe adds to the loss. Its `function` gives one number, or one for each text."""

    name: str
    weight: float
    function: ExtraLoss


@dataclasses.dataclass(frozen=True)
class Objective:
    """What a step minimises. It is hashable, and static under `jit`.

    Attributes:
        network: The model's shape.
        weights: Of the terms of the loss.
        extra: A further term, `(params, output, batch) -> array`.
        accumulate: Pieces that a batch is split into, to save memory. They give the same step as the whole.
        targets: The loss that goes with the labels.
        own_terms: Those that the recipe adds.
    """

    network: BaseNetwork
    weights: LossConfig = dataclasses.field(default_factory=LossConfig)
    extra: ExtraLoss | None = None
    accumulate: int = 1
    targets: Targets = ONE_LABEL
    own_terms: tuple[OwnTerm, ...] = ()

    @property
    def further_terms(self) -> tuple[OwnTerm, ...]:
        """All that are added to the network's own: the recipe's, and then `extra`."""
        if self.extra is None:
            return self.own_terms
        return (*self.own_terms, OwnTerm("extra", 1.0, self.extra))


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
        has_one_class = (signs > 0).sum(axis=1, keepdims=True) == 1
        owners = jnp.where(has_one_class, signs > 0, params["owners"])
        kernel = owners * params["head"]["kernel"].sum(axis=1, keepdims=True)
        params = params | {"owners": owners, "head": params["head"] | {"kernel": kernel}}
    fixed = CONSTANTS if train_encoder else (*CONSTANTS, "encoder")
    trained = {name: value for name, value in params.items() if name not in fixed}
    frozen = {name: value for name, value in params.items() if name in fixed}
    return TrainState(jnp.zeros((), jnp.int32), trained, frozen, optimizer.init(trained), anchors, signs, key)


def _check_term(name: str, shape: tuple[int, ...], n_texts: int, taken: Collection[str]) -> None:
    """Refuse a further term that would replace another, or that broadcasting would count many times."""
    if name in taken:
        raise ProtoLensError(f"The loss already has a term named {name!r}. Give yours another name.")
    if shape not in ((), (1,), (n_texts,)):
        raise ProtoLensError(
            f"The loss term {name!r} must give one number, or one for each of {n_texts} texts. Its shape is {shape}."
        )


def total_loss(
    objective: Objective, params: Params, batch: Batch, *, anchors: Any = None, key: Array | None = None
) -> tuple[Float[Array, ""], Mapping[str, Array]]:
    """Eq 15: the weighted sum of the network's `loss_terms`, and of any extra one.

    Args:
        objective: The network and the terms' weights.
        params: All the network's parameters.
        batch: The texts.
        anchors: As for `init_state`.
        key: Turns on dropout, noise and the soft choice of the nearest prototype.

    Returns:
        The loss, as a weighted mean over the batch, and a dict of its unweighted terms, with `loss` and `accuracy`.
    """
    network = objective.network
    phrases = None
    if anchors is not None:
        phrases = embed(network, params, anchors)[:, 0]
        params = network.tie_prototypes(params, phrases)
    output = apply(network, params, batch.inputs, batch.counts, key=key)

    label_losses = label_loss(output.logits, batch.labels, objective.targets)
    inputs = LossInputs(label_losses, output, batch.counts, params, phrases, key)
    terms = network.loss_terms(inputs, objective.weights)
    for name, weight, function in objective.further_terms:
        value = function(params, output, batch)
        _check_term(name, jnp.shape(value), len(batch.weights), taken={*terms, "loss", "accuracy"})
        terms[name] = Term(weight, value)

    def batch_mean(values: Array) -> Array:
        return (values * batch.weights).sum() / jnp.maximum(batch.weights.sum(), 1e-12)

    means = {name: batch_mean(term.value) for name, term in terms.items()}
    loss = sum((term.weight * means[name] for name, term in terms.items()), jnp.zeros(()))
    accuracy = batch_mean(objective.targets.correct(output.logits, batch.labels))
    return loss, means | {"loss": loss, "accuracy": accuracy}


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
        piece, number = numbered
        share = piece.weights.sum() / jnp.maximum(batch.weights.sum(), 1e-12)
        return optax.tree.add_scale(total, share, of_piece(piece, number)), None

    # A piece takes every nth row, so that each device has a share of each piece.
    pieces = jax.tree.map(lambda x: x.reshape(-1, n, *x.shape[1:]).swapaxes(0, 1), batch)
    first_piece = jax.tree.map(lambda x: x[0], pieces)
    zeros = optax.tree.zeros_like(jax.eval_shape(of_piece, first_piece, 0))
    total, _ = jax.lax.scan(add, zeros, (pieces, jnp.arange(n)))
    return total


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

    network = objective.network
    params["head"] = network.constrain_head(params["head"], state.frozen | state.params, state.signs)
    if state.anchors is not None and network.encoder is None:  # An encoder would have to run once more for this.
        phrases = embed(network, state.frozen | params, state.anchors)[:, 0]
        params = network.tie_prototypes(params, phrases)
    return state._replace(step=state.step + 1, params=params, opt_state=opt_state), terms
