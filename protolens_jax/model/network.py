"""The default network, from top to bottom, and the pure functions that run any network. `paper.py` has the paper's.

A window's embedding gives two things: what the window is about, and which class it points to.

    subject = unit(whitened embedding)          measured once, and never trained
    leaning = softmax(MLP(embedding))           over the classes and one neutral, guided by any opinion reader
    vector  = [sqrt((1 - b) (1 - neutral)) subject, sqrt(neutral) subject, sqrt(b leaning)]

The cosine with a phrase that leans wholly to class c is then about sqrt(leaning[c]) (b + (1 - b) cos(subjects)). The
two are multiplied, so a mere mention of a phrase's subject does not match it. For each class, a window counts only
through its nearest prototype of that class, and every match starts a component of that prototype's mixture.

In shapes, B is the texts, T the windows, K the prototypes, C the classes and M the components. K is always the last
axis, so that reductions over T and M run on whole vectors.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.config import ModelConfig
from protolens_jax.runtime.moods import guide_leaning
from protolens_jax.runtime.score import MIN_WIDTH, TIE, reach
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.runtime.tensors import Params

SCORE_CONSTANTS = {
    # The b above. What is left, 0.35, is the default threshold of a match, so a subject alone never reaches it.
    "class_share": 0.65,
    # A match fades in over this much cosine, divided by the classes. With many, faint matches must rank them.
    "onset": 0.8,
    # A stick fraction starts at 0.3, so that saying a thing twice counts somewhat less than twice.
    "first_log_odds": math.log(0.3 / 0.7),
    # With weights near one, a single close match decides a short text.
    "gain": 8.0,
    # From about two close matches on, the evidence grows as the root of their number.
    "crowding": 32.0,
    # A text of nothing but close matches reaches the end of a rating's scale.
    "rating_gain": 7.0,
    # A rating is a mean of its text's matches, with one more of this strength that says nothing.
    "rating_prior": 0.4,
    # With several labels, a close match takes a rare label from its prior to near certainty.
    "best_match_gain": 7.0,
}
"""A model stores these as `params["constants"]`, so changing one here changes no stored model."""
CONSTANTS = ("centre", "whitening", "mean_score", "owners", "constants", "reader")
"""Parameters that are never trained."""
MIN_WEIGHT = 0.1
"""The least weight of a prototype. One at zero would take windows from the others and count for nothing."""
CLASS_MLP_WIDTH = 256
"""The width of the class MLP's one hidden layer."""
MIXTURE_MLP_WIDTH = 16
"""The MLP of Eq 3 reads only three numbers, so it can be narrow."""
_SUBJECT_AXES = 128
"""A subject has at most this many principal axes, so that two fit in the default encoder's 384 numbers."""
_TEMPERATURE = 0.05
"""The temperature of the softmax that stands for "nearest" in training."""
_WIDTH_OF_A_BEST_MATCH = 0.5
"""The Gaussian of a best match covers its own window alone."""

Constants = Mapping[str, Any]
Similarity = Callable[[Float[Array, "B T D"], Float[Array, "K D"]], Float[Array, "B T K"]]
"""Compares unit windows with unit prototypes. Like a cosine, it runs up to one and is highest for equal vectors."""


class Embedded(NamedTuple):
    """Windows that are unit vectors in the prototypes' space already."""

    vectors: Float[Array, "B T D"]


# Unit vectors and cosines.


def unit(x: Float[Array, "*B D"]) -> Float[Array, "*B D"]:
    """Scale `x` to length one. Zero stays zero, with a finite gradient."""
    # On a CPU, XLA sums a last axis five times faster as a matrix product.
    squares = jnp.matmul(jnp.square(x), jnp.ones((x.shape[-1], 1), jnp.result_type(x)), precision="highest")
    return x * jax.lax.rsqrt(squares + 1e-12)


def cosine(a: Float[Array, "*B D"], b: Float[Array, "K D"]) -> Float[Array, "*B K"]:
    """The cosine of every row of `a` with every row of `b`."""
    return unit(a) @ unit(b).T


def first_highest(values: Float[Array, "B T K"]) -> Int[Array, "B K"]:
    """The first window with the highest value. Rounding does not choose between two copies of a clause."""
    return (values >= values.max(axis=1, keepdims=True) - TIE).argmax(axis=1)


def closest_windows(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Int[Array, "B K"]:
    """The window of each text that is most like each prototype."""
    return first_highest(jnp.where(jnp.arange(curve.shape[1])[:, None] < counts[:, None, None], curve, -2.0))


def closest_cosines(curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Float[Array, "B K"]:
    """The cosines of `closest_windows`, or zero for a text with none."""
    return jnp.take_along_axis(curve, closest_windows(curve, counts)[:, None], axis=1)[:, 0] * (counts > 0)[:, None]


# The space: a window's subject beside its class probabilities.


def score_constants() -> Params:
    return {name: np.array(value, np.float32) for name, value in SCORE_CONSTANTS.items()}


def subject_width(dim: int, n_classes: int) -> int:
    """The axes of a subject. Where they can, two subjects and the classes fit in the length of an embedding."""
    return min(_SUBJECT_AXES, max((dim - n_classes) // 2, dim // 4, 1))


class ClassMlp(nn.Module):
    """Maps a centred unit embedding to log probabilities: one for each class, and a last one for being neutral."""

    n_classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "*B D"]) -> Float[Array, "*B C+1"]:
        # The MLP works on coordinates near one, the size that initialisers and learning rates expect.
        hidden = nn.gelu(nn.Dense(CLASS_MLP_WIDTH, name="hidden")(x * x.shape[-1] ** 0.5))
        logits = nn.Dense(self.n_classes + 1, kernel_init=nn.initializers.zeros, name="classes")(hidden)
        return nn.log_softmax(logits)


def reader_verdicts(embeddings: Float[Array, "*B D"], reader: Params) -> Float[Array, "*B kinds"]:
    """The opinion reader's probability of each kind of clause, for unit embeddings."""
    return nn.softmax(embeddings @ reader["kernel"] + reader["bias"])


def guided(
    log_leaning: Float[Array, "*B C+1"], verdicts: Float[Array, "*B kinds"], reader: Params
) -> Float[Array, "*B C+1"]:
    """Apply `guide_leaning` to the class MLP's log probabilities."""
    return jnp.log(guide_leaning(jnp.exp(log_leaning), verdicts, reader))


def side_by_side(
    subject: Float[Array, "*B S"], log_leaning: Float[Array, "*B C+1"], class_share: Array, width: int
) -> Float[Array, "*B W"]:
    """Build the unit vectors of the formula at the top of this file, padded with zeros to `width`."""
    classes, neutral = log_leaning[..., :-1], log_leaning[..., -1:]
    parts = [
        jnp.sqrt(1.0 - class_share) * jnp.exp(0.5 * jax.nn.logsumexp(classes, axis=-1, keepdims=True)) * subject,
        jnp.exp(0.5 * neutral) * subject,
        jnp.sqrt(class_share) * jnp.exp(0.5 * classes),
    ]
    room = jnp.zeros((*subject.shape[:-1], width - sum(part.shape[-1] for part in parts)))
    return jnp.concatenate([*parts, room], axis=-1)


# The mixture, Eq 2-8: from each window's cosines to its share in each prototype's score.


class Mixture(NamedTuple):
    """M Gaussians for each text and prototype. Means and widths are in windows, and weights add up to at most one."""

    weights: Float[Array, "B M K"]
    means: Float[Array, "B M K"]
    widths: Float[Array, "B M K"]


def density(mixture: Mixture, positions: Float[Array, " T"]) -> Float[Array, "B T K"]:
    """Eq 2: sum_m pi_m N(t | mu_m, sigma_m)."""
    weights, means, widths = (part[:, :, None] for part in mixture)
    z = (positions[:, None] - means) / widths
    return (weights / (widths * math.sqrt(2 * math.pi)) * jnp.exp(-0.5 * z * z)).sum(axis=1)


def component_widths(logits: Float[Array, "*B"], *, max_width: float) -> Float[Array, "*B"]:
    """Eq 5: exp(logits), bent smoothly to stay between `MIN_WIDTH` and `max_width`."""
    room = max_width - MIN_WIDTH
    return MIN_WIDTH + room * jax.nn.sigmoid(logits - math.log(room))


def ramp_mask(gap: Array | float, width: Array, *, ramp: float) -> Array:
    """Eq 8: one up to a `gap` of `width` from the mean, falling to zero over `ramp` more positions."""
    return jnp.clip((ramp + width - gap) / ramp, 0.0, 1.0)


def usual_weight(n_classes: int, *, several_labels: bool = False) -> float:
    """Give the weight that each prototype starts with. It takes more evidence to single out one class among many."""
    return 1.0 if several_labels else math.log2(max(n_classes, 2)) ** 0.25


def nearest(curve: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """One for each window's nearest prototype of each class, and zero for the others."""
    owner, (k, n_classes) = owners.argmax(axis=1), owners.shape
    cosines, numbers = jnp.moveaxis(curve, -1, 0), jnp.arange(k)[:, None, None]
    best = cosines == jax.ops.segment_max(cosines, owner, n_classes)[owner]
    first = jax.ops.segment_min(jnp.where(best, numbers, k), owner, n_classes)[owner]
    return jnp.moveaxis(numbers == first, 0, -1).astype(curve.dtype)


def softly_nearest(curve: Float[Array, "B T K"], owners: Float[Array, "K C"]) -> Float[Array, "B T K"]:
    """Soften `nearest` to a softmax within each class, so that in training a runner-up learns too."""
    scores = jnp.exp(curve / _TEMPERATURE)
    return scores / (scores @ owners @ owners.T)


def competed(
    curve: Float[Array, "B T K"], counts: Int[Array, " B"], owners: Float[Array, "K C"], *, threshold: float, soft: bool
) -> tuple[Float[Array, "B T K"], Float[Array, "B T K"]]:
    """Which prototypes win each window, and each cosine's excess over `threshold`."""
    real = jnp.arange(curve.shape[1])[:, None] < counts[:, None, None]
    return (softly_nearest if soft else nearest)(curve, owners), jnp.where(real, jax.nn.relu(curve - threshold), 0.0)


def stick_left(total: Array) -> Array:
    """Eq 7, with the components breaking the stick at the same time and not in an order.

    A component's weight is its hazard, -log(1 - nu), times this function of the `total` of all hazards. The weights add
    up to 1 - prod(1 - nu), as in Eq 7. Two copies of a clause thus weigh the same, and each further copy adds less.
    """
    total = total + 1e-4
    return -jnp.expm1(-total) / total


def _shifted(x: Float[Array, "B T K"], by: int) -> Float[Array, "B T K"]:
    """At each position, the value from `by` positions earlier, or zero beyond the ends."""
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (by, -by, 0), (0, 0, 0)])


def grown(
    weights: Float[Array, "B T K"],
    widths: Float[Array, "B T K"],
    matched: Float[Array, "B T K"],
    *,
    ramp: float,
    reach: int,
) -> Float[Array, "B T K"]:
    """Eq 8: the weight that each window gets from the components around it.

    A mask is read at a window's near edge, and stops at the first window that is not `matched`.
    """
    total = jnp.zeros_like(weights)
    for direction in (1, -1):
        unbroken = jnp.ones_like(weights)
        for distance in range(1, min(reach, weights.shape[1] - 1) + 1):
            mask = ramp_mask(distance - 0.5, widths, ramp=ramp)
            total += unbroken * _shifted(weights * mask, direction * distance)
            unbroken *= _shifted(matched, direction * distance)
    return total


def heaviest(weights: Float[Array, "B T K"], widths: Float[Array, "B T K"], n: int) -> Mixture:
    """The `n` heaviest of the components that stand at each window."""
    room = ((0, 0), (0, max(n - weights.shape[1], 0)), (0, 0))
    weights, widths = jnp.pad(weights, room), jnp.pad(widths, room, mode="edge")
    places = jax.lax.top_k(jax.lax.stop_gradient(weights).swapaxes(1, 2), n)[1].swapaxes(1, 2)
    chosen, wide = (jnp.take_along_axis(x, places, axis=1) for x in (weights, widths))
    return Mixture(chosen, places.astype(weights.dtype), wide)


def crowded(matches: Float[Array, "B T K"], owners: Float[Array, "K C"], constants: Constants) -> Float[Array, "B T K"]:
    """Scale the matches m to 8 m / sqrt(1 + 32 sum_t mean_c m^2). One clause can then decide a short text, but not a
    long one.
    """
    crowd = jnp.square(matches @ owners).mean(axis=-1, keepdims=True).sum(axis=1, keepdims=True)
    return constants["gain"] * matches * jax.lax.rsqrt(1.0 + constants["crowding"] * crowd)


def averaged(matches: Float[Array, "B T K"], constants: Constants) -> Float[Array, "B T K"]:
    """Scale a rating's matches m to 7 m / (0.4 + sum m), so that more of the same praise makes it no higher."""
    return constants["rating_gain"] * matches / (constants["rating_prior"] + matches.sum(axis=(1, 2), keepdims=True))


class Matched(NamedTuple):
    """What `Network.match` returns. A prototype's score is the sum of its `shares`, which are never negative."""

    shares: Float[Array, "B T K"]
    mixture: Mixture


class NearestMixture(nn.Module):
    """From cosines to each window's share in each prototype's score, through Eq 3 and Eq 5-8."""

    components: int
    threshold: float
    ramp: float
    max_width: float
    rating: bool = False

    @nn.compact
    def __call__(
        self,
        curve: Float[Array, "B T K"],
        counts: Int[Array, " B"],
        owners: Float[Array, "K C"],
        constants: Constants,
        *,
        training: bool,
    ) -> Matched:
        won, excess = competed(curve, counts, owners, threshold=self.threshold, soft=training)
        matches, onset = won * excess, jnp.minimum(excess * owners.shape[1] / constants["onset"], 1.0)

        # Eq 3 reads a match, and its neighbours' matches with the same prototype. It runs once for each class.
        around = (matches, won * _shifted(matches, 1), won * _shifted(matches, -1))
        hidden = 4.0 * jax.lax.stop_gradient(jnp.stack([part @ owners for part in around], axis=-1))
        for name in ("hidden_1", "hidden_2"):
            hidden = nn.gelu(nn.Dense(MIXTURE_MLP_WIDTH, name=name)(hidden))
        fractions, widths = (
            nn.Dense(1, kernel_init=nn.initializers.normal(0.01), name=name)(hidden)[..., 0]
            for name in ("fractions", "widths")
        )
        # Eq 6, as softplus(x) = -log(1 - sigmoid(x)).
        hazards = jax.nn.softplus(fractions + constants["first_log_odds"]) @ owners.T
        widths = component_widths(widths - 2.0, max_width=self.max_width) @ owners.T

        # Eq 7. A match counts by the part that it keeps of the weight that it would have alone, so a lone one in full.
        active = hazards * onset * won
        left = stick_left(active.sum(axis=1, keepdims=True))
        far = reach(self.ramp, self.max_width)
        weights = left / stick_left(active) + grown(active * left, widths, won * onset, ramp=self.ramp, reach=far)
        # Eq 12 fits the mixture to the matches. They should not change to be easier to fit.
        described = hazards * jax.lax.stop_gradient(onset * won)
        mixture = heaviest(described * stick_left(described.sum(axis=1, keepdims=True)), widths, self.components)
        matches *= onset * weights
        return Matched(averaged(matches, constants) if self.rating else crowded(matches, owners, constants), mixture)


def best_match(
    curve: Float[Array, "B T K"],
    counts: Int[Array, " B"],
    owners: Float[Array, "K C"],
    gain: Array,
    *,
    threshold: float,
    soft: bool,
) -> Matched:
    """Score several labels. Each gets a share only for its closest window and prototype, under one fixed Gaussian."""
    won, excess = competed(curve, counts, owners, threshold=threshold, soft=soft)
    matches = won * excess
    places = first_highest(matches @ owners)[:, owners.argmax(axis=1)][:, None]
    shares = gain * matches * (jnp.arange(curve.shape[1])[:, None] == places)
    present = shares.any(axis=1, keepdims=True).astype(curve.dtype)
    return Matched(shares, Mixture(present, places.astype(curve.dtype), jnp.full_like(present, _WIDTH_OF_A_BEST_MATCH)))


def pooled(matches: Float[Array, "W C"], texts: Int[Array, " W"], count: int, targets: Targets) -> Float[Array, "N C"]:
    """A plain form of the score, with no mixture and no padding, which the class MLP and the student are trained under.

    It gives the evidence for each class in each of `count` texts that have one label, from their windows' `matches`.
    """
    totals = jax.ops.segment_sum(matches, texts, count)
    if isinstance(targets, Rating):
        return (
            SCORE_CONSTANTS["rating_gain"]
            * totals
            / (SCORE_CONSTANTS["rating_prior"] + totals.sum(axis=1, keepdims=True))
        )
    crowd = jax.ops.segment_sum(jnp.square(matches).mean(axis=1, keepdims=True), texts, count)
    return SCORE_CONSTANTS["gain"] * totals * jax.lax.rsqrt(1.0 + SCORE_CONSTANTS["crowding"] * crowd)


# The network, and the pure functions that run it.


class Output(NamedTuple):
    """The result of a forward pass.

    Attributes:
        logits: The linear head's answer.
        scores: What the head weighs: how strongly each prototype is present in each text.
        similarity: Each prototype's cosine with its closest window or, in a `PaperNetwork`, its span.
        curve: The similarity of every window with every prototype.
        mixture: Where in the text each prototype's matches lie.
    """

    logits: Float[Array, "B C"]
    scores: Float[Array, "B K"]
    similarity: Float[Array, "B K"]
    curve: Float[Array, "B T K"]
    mixture: Mixture


class Network(nn.Module):
    """ProtoLens on a padded batch: `embed`, `compare`, `match`, and a linear head on the sum of the shares.

    A subclass may change any of those three steps, and add parameters in `setup`. Its explanations stay exact.

    Attributes:
        config: The model's settings, with `n_prototypes` given.
        n_classes: C.
        dim: D, the length of an embedding.
        encoder: Maps inputs to window embeddings, [B, T, D], and takes a keyword `training`. Without one, the inputs
            are those embeddings.
        similarity_fn: Takes the place of the cosine: `(windows [B, T, D], prototypes [K, D]) -> [B, T, K]`.
        several_labels: Whether each class is a label of its own, scored by its best match.
        rating: Whether the two classes are the sides of a scale, on which a text's matches are averaged.
    """

    config: ModelConfig
    n_classes: int
    dim: int
    encoder: nn.Module | None = None
    similarity_fn: Similarity | None = dataclasses.field(default=None, kw_only=True)
    several_labels: bool = dataclasses.field(default=False, kw_only=True)
    rating: bool = dataclasses.field(default=False, kw_only=True)

    prototypes_are_phrases: ClassVar[bool] = True
    """Whether a prototype is always its phrase's own vector. Otherwise it is trained, and only pulled towards that."""

    @property
    def width(self) -> int:
        """The length of a vector in the prototypes' space. It is `dim`, unless the classes need more room."""
        needed = 2 * subject_width(self.dim, self.n_classes) + self.n_classes
        return max(self.dim, needed) if self.prototypes_are_phrases and self.config.adapter else self.dim

    def setup(self) -> None:
        config, k = self.config, self.config.n_prototypes
        if k < 2:
            raise ValueError(f"A Network needs n_prototypes of 2 or more, not {k}.")
        if config.adapter:
            self.centre = self.param("centre", nn.initializers.zeros, (self.dim,))
            self.setup_space()
        self.prototypes = self.param("prototypes", nn.initializers.normal(self.dim**-0.5), (k, self.width))
        self.mean_score = self.param("mean_score", nn.initializers.zeros, (k,))
        self.setup_score()

    def setup_space(self) -> None:
        self.whitening = self.param("whitening", lambda _: jnp.eye(self.dim, subject_width(self.dim, self.n_classes)))
        self.leaning = ClassMlp(self.n_classes)

    def setup_score(self) -> None:
        config, usual = self.config, usual_weight(self.n_classes, several_labels=self.several_labels)
        if config.score != "nearest":
            raise ValueError(f"The score {config.score} needs a PaperNetwork.")
        in_turn = jax.nn.one_hot(jnp.arange(config.n_prototypes) % self.n_classes, self.n_classes)
        self.constants = self.param("constants", lambda _: score_constants())
        self.owners = self.param("owners", lambda _: in_turn)
        self.mixture: nn.Module = NearestMixture(
            config.components, config.match_threshold, config.ramp, config.max_width, self.rating
        )
        self.head = nn.Dense(self.n_classes, kernel_init=lambda *_: in_turn * usual)

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        """Unit vectors in the prototypes' space, each from its own window alone."""
        x = inputs.astype("float32") if self.encoder is None else self.encoder(inputs, training=training)
        return self.place(unit(x), training=training)

    def place(self, x: Float[Array, "B N D"], *, training: bool) -> Float[Array, "B N D"]:
        """Map an encoder's unit vectors to the prototypes' space."""
        if not self.config.adapter:
            return x
        centred = unit(x - self.centre)
        log_leaning = self.leaning(centred)
        if self.has_variable("params", "reader"):
            reader: Params = self.get_variable("params", "reader")
            log_leaning = guided(log_leaning, reader_verdicts(x, reader), reader)
        return side_by_side(unit(centred @ self.whitening), log_leaning, self.constants["class_share"], self.width)

    def compare(self, windows: Float[Array, "B T D"]) -> Float[Array, "B T K"]:
        """The similarity of every window with every prototype."""
        prototypes = unit(self.prototypes)
        return windows @ prototypes.T if self.similarity_fn is None else self.similarity_fn(windows, prototypes)

    def match(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"], *, training: bool = False) -> Matched:
        """Each window's share in each prototype's score. It is zero on padding."""
        owners = jax.lax.stop_gradient(self.owners)
        if self.several_labels:
            gain, threshold = self.constants["best_match_gain"], self.config.match_threshold
            return best_match(curve, counts, owners, gain, threshold=threshold, soft=training)
        matched: Matched = self.mixture(curve, counts, owners, self.constants, training=training)
        return matched

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        shares, mixture = self.match(curve, counts, training=training)
        self.sow("inner", "shares", shares)
        scores = shares.sum(axis=1)
        return Output(self.head(scores - self.mean_score), scores, closest_cosines(curve, counts), curve, mixture)


def init(network: Network, key: Array, inputs: Any, counts: Int[Array, " B"]) -> Params:
    """Random parameters for `network`.

    Args:
        network: The model's shape.
        key: A JAX random key.
        inputs: An example batch: window embeddings, [B, T, D], or the inputs of `network.encoder`.
        counts: The windows in each text, [B].

    Returns:
        A dict of arrays, with `prototypes` [K, D] and `head` among them.
    """
    return dict(network.init(key, inputs, counts)["params"])


def apply_with_inner(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> tuple[Output, dict[str, Array]]:
    """Run `apply`, and also give what it found for each window.

    `shares`, [B, T, K], add up over the windows to the scores. A `PaperNetwork` gives `extents` too.
    """
    rngs = None if key is None else {"dropout": key}
    # Accelerators otherwise round float32 products to fewer bits, and the sum would not be exact.
    with jax.default_matmul_precision("float32"):
        output, sown = network.apply(
            {"params": params}, inputs, counts, training=key is not None, rngs=rngs, mutable="inner"
        )
    return output, {name: values[0] for name, values in sown.get("inner", {}).items()}


def apply(
    network: Network, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> Output:
    """The forward pass.

    Args:
        network: The model's shape. It is static under `jit`.
        params: From `init`, or a fitted model's `params_`.
        inputs: Window embeddings, [B, T, D], or the inputs of `network.encoder`.
        counts: The windows in each text, [B]. The rest of a row is padding, and changes nothing.
        key: Turns on dropout, noise and the soft choice of the nearest prototype, as in training.

    Returns:
        The logits, [B, C], and the steps that led to them.
    """
    return apply_with_inner(network, params, inputs, counts, key=key)[0]


def embed(network: Network, params: Params, inputs: Any) -> Float[Array, "B T D"]:
    """The windows as `apply` compares them with the prototypes.

    Args:
        network: The model's shape.
        params: Its parameters.
        inputs: As for `apply`.

    Returns:
        Unit vectors, [B, T, D]. Those at padded places mean nothing.
    """
    if isinstance(inputs, Embedded):
        return inputs.vectors
    with jax.default_matmul_precision("float32"):
        windows: Any = network.apply({"params": params}, inputs, method="embed")
    return windows


def without_encoder(network: Network, **changes: Any) -> Network:
    """The same network on embeddings, with these `changes` to its config."""
    return network.clone(encoder=None, config=dataclasses.replace(network.config, **changes))
