"""The model as the paper gives it, in the order of its equations. `recipes/paper.py` trains it.

For each prototype, the windows' similarities form a curve. A Dirichlet process Gaussian mixture (Eq 2-7) finds where
the curve is high, its masks (Eq 8) mark a span, and the span is embedded (Eq 1). The spans' similarities go through
RMSNorm into a linear head. Training aligns the prototypes with real sentences after each epoch (Eq 9-11), and minimises
Eq 15 (Eq 12-15). `PaperNetwork`, at the end, puts these together. docs/method.md lists the departures from the print.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.config.settings import LossConfig
from protolens_jax.model.adapter import Adapter
from protolens_jax.model.base import BaseNetwork, Embedded, LossInputs, Mixture, Output, Term
from protolens_jax.model.curves import highest_peaks, resample
from protolens_jax.model.similarity import closest_windows, cosine, is_window, unit
from protolens_jax.runtime.matching import MIN_WIDTH
from protolens_jax.runtime.tensors import Params

CURVE_POINTS = 16
"""A curve is resampled at this many points, so that the MLP of Eq 3 has one size of input for any text."""
_HIDDEN = 32
"""The width of that MLP."""
EPSILON = 1e-3
"""The epsilon of Eq 12. It also bounds what windows far from every peak cost, so widths need not stretch to them."""
_GMM_SAMPLE = 8
"""All prototypes share the mixture's MLP, so in training this many at random estimate Eq 13 well, and far faster."""
_PULL_WITH_SEVERAL_LABELS = 10.0
"""The loss on several labels is about this many times a cross-entropy, and the pull grows with it."""


def span_embedding(weights: Float[Array, "B T K"], windows: Float[Array, "B T D"]) -> Float[Array, "B K D"]:
    """Eq 1: a span's embedding, as the weighted sum of its windows'. Only its direction is used."""
    return jnp.einsum("btk,btd->bkd", weights, windows)


def density(mixture: Mixture, positions: Float[Array, " T"]) -> Float[Array, "B T K"]:
    """Eq 2: sum_m pi_m N(t | mu_m, sigma_m)."""
    weights, means, widths = (part[:, :, None] for part in mixture)
    z = (positions[:, None] - means) / widths
    return (weights / (widths * math.sqrt(2 * math.pi)) * jnp.exp(-0.5 * z * z)).sum(axis=1)


class MixtureNetwork(nn.Module):
    """Eq 3: an MLP that reads each prototype's similarity curve. Eq 4-7 make a mixture of its outputs.

    If `anchored`, as with `model.means=peaks`, the curve's peaks take the place of Eq 4. Those below `floor` get no
    weight, except the highest.
    """

    components: int
    anchored: bool
    max_width: float
    floor: float = -1.0

    @nn.compact
    def __call__(self, curve: Float[Array, "B T K"], counts: Int[Array, " B"]) -> Mixture:
        # The mixture describes the curve. The curve should not change to be easier to describe.
        curve = jax.lax.stop_gradient(curve)
        features = resample(curve, counts, CURVE_POINTS)
        if self.anchored:
            means, heights, found = highest_peaks(curve, counts, self.components)
            # Gaps between peaks are small numbers that say the most about their weights.
            gaps = 10.0 * (heights[:, :1] - heights) * found
            features = jnp.concatenate([features, heights, gaps], axis=1)
        hidden = features.swapaxes(1, 2)
        for name in ("hidden_1", "hidden_2"):  # Eq 3
            hidden = nn.relu(nn.Dense(_HIDDEN, name=name)(hidden))

        def read_out(name: str, start: Array | float) -> Array:
            layer = nn.Dense(self.components, kernel_init=nn.initializers.normal(0.01), name=name)
            return (layer(hidden) + start).swapaxes(1, 2)

        # The starting values give even weights and, without anchors, means spread over the text.
        order = jnp.arange(self.components)
        if self.anchored:
            exists = found & ((heights > self.floor) | (order == 0)[:, None])
        else:
            spread_out = jax.scipy.special.logit((order + 0.5) / self.components)
            means = component_means(read_out("means", spread_out), counts)  # Eq 4
            exists = counts[:, None, None] > 0
        width_logits = read_out("widths", -1.0 if self.anchored else 1.0)
        widths = component_widths(width_logits, max_width=self.max_width)  # Eq 5
        fractions = stick_fractions(read_out("fractions", -jnp.log(self.components - order - 0.9)))  # Eq 6
        return Mixture(stick_breaking(fractions * exists), means, widths)  # Eq 7


def component_means(logits: Float[Array, "B M K"], counts: Int[Array, " B"]) -> Float[Array, "B M K"]:
    """Eq 4: sigmoid(logits) scaled to the text's positions, 0 to T - 1."""
    return jax.nn.sigmoid(logits) * jnp.maximum(counts - 1, 0)[:, None, None]


def component_widths(logits: Float[Array, "*B"], *, max_width: float) -> Float[Array, "*B"]:
    """Eq 5: exp(logits), bent smoothly to stay between `MIN_WIDTH` and `max_width`."""
    room = max_width - MIN_WIDTH
    return MIN_WIDTH + room * jax.nn.sigmoid(logits - math.log(room))


def stick_fractions(logits: Float[Array, "B M K"]) -> Float[Array, "B M K"]:
    """Eq 6: nu_m = sigmoid(logits), the fraction that each component takes of what is left of the stick."""
    return jax.nn.sigmoid(logits)


def stick_breaking(fractions: Float[Array, "B M K"]) -> Float[Array, "B M K"]:
    """Eq 7: pi_m = nu_m prod_{l<m} (1 - nu_l). The end of the stick stays unused, so the sum is below one.

    The default network's components have no order, and use `nearest.weight_per_hazard` instead.
    """
    weights = []
    left = jnp.ones_like(fractions[:, 0])
    for fraction in jnp.unstack(fractions, axis=1):
        weights.append(fraction * left)
        left = left * (1.0 - fraction)
    return jnp.stack(weights, axis=1)


def ramp_mask(gap: Array | float, width: Array, *, ramp: float) -> Array:
    """Eq 8: one up to a `gap` of `width` from the mean, falling to zero over `ramp` more positions."""
    return jnp.clip((ramp + width - gap) / ramp, 0.0, 1.0)


def span_mask(
    positions: Float[Array, " T"], mean: Float[Array, "B K"], width: Float[Array, "B K"], *, ramp: float
) -> Float[Array, "B T K"]:
    """Eq 8 at each of `positions`."""
    return ramp_mask(jnp.abs(mean[:, None] - positions[:, None]), width[:, None], ramp=ramp)


def divide_by_heaviest(weights: Float[Array, "B N K"]) -> Float[Array, "B N K"]:
    """Divide by the largest weight. With `max`, the gradient could be 0 / 0 where the compiler rounds two ways."""
    heaviest = jnp.take_along_axis(weights, weights.argmax(axis=1, keepdims=True), axis=1)
    return weights / (heaviest + 1e-12)


def span_strengths(weights: Float[Array, "B M K"], *, cutoff: float) -> Float[Array, "B M K"]:
    """Each component's weight relative to the heaviest, less `cutoff`.

    A slight component thus counts for exactly nothing, and an explanation can leave it out.
    """
    return jnp.maximum(divide_by_heaviest(weights) - cutoff, 0.0)


def window_weights(
    mixture: Mixture, counts: Int[Array, " B"], length: int, *, ramp: float, cutoff: float
) -> Float[Array, "B T K"]:
    """The components' masks, added up by strength. Zero on padding."""
    positions = jnp.arange(length, dtype=mixture.means.dtype)
    strengths = span_strengths(mixture.weights, cutoff=cutoff)
    total = sum(
        strengths[:, m, None] * span_mask(positions, mixture.means[:, m], mixture.widths[:, m], ramp=ramp)
        for m in range(strengths.shape[1])
    )
    return jnp.where(positions[:, None] < counts[:, None, None], total, 0.0)


def span_extents(
    mixture: Mixture, counts: Int[Array, " B"], *, ramp: float
) -> tuple[Int[Array, "B M K"], Int[Array, "B M K"]]:
    """The first and last window at which each component's mask is above zero."""
    reach = mixture.widths + ramp
    first = jnp.maximum(jnp.floor(mixture.means - reach) + 1, 0)
    last = jnp.minimum(jnp.ceil(mixture.means + reach) - 1, counts[:, None, None] - 1)
    return first.astype(jnp.int32), last.astype(jnp.int32)


def live_extents(edges: Sequence[Array], mixture: Mixture, *, cutoff: float) -> Int[Array, "B M K 2"]:
    """Each component's first and last window, or -1 for one that counts for nothing."""
    is_live = span_strengths(mixture.weights, cutoff=cutoff) > 0
    return jnp.where(is_live[..., None], jnp.stack(edges, axis=-1), -1)


def rms_norm(similarity: Float[Array, "*B K"]) -> Float[Array, "*B K"]:
    """s / sqrt(mean(s^2)) over the prototypes. It has no gain, which the head would only absorb."""
    return similarity * jax.lax.rsqrt(jnp.square(similarity).mean(axis=-1, keepdims=True) + 1e-6)


def representatives(
    prototypes: Float[Array, "K D"], candidates: Float[Array, "N D"], *, top: int
) -> Float[Array, "K D"]:
    """c_k: the mean of the `top` candidates with the highest cosine to each prototype."""
    _, nearest = jax.lax.top_k(cosine(prototypes, candidates), min(top, len(candidates)))
    return jnp.asarray(candidates)[nearest].mean(axis=1)


def move_towards(
    prototypes: Float[Array, "K D"], targets: Float[Array, "K D"], *, threshold: float, sharpness: float
) -> Float[Array, "K D"]:
    """Eq 9-11: land on a near target, and go only `threshold` towards a far one."""
    distance = jnp.sqrt(jnp.square(targets - prototypes).sum(axis=-1, keepdims=True) + 1e-16)
    far = jax.nn.sigmoid(sharpness * (distance - threshold))  # Eq 9
    direction = (targets - prototypes) / (distance + 1e-8)  # Eq 11
    return far * (prototypes + threshold * direction) + (1.0 - far) * targets  # Eq 10


def align(
    prototypes: Float[Array, "K D"], candidates: Float[Array, "N D"], *, top: int, threshold: float, sharpness: float
) -> Float[Array, "K D"]:
    """Eq 9-11: one alignment. It works on unit vectors, since `threshold` is a distance and only directions matter.

    Args:
        prototypes: [K, D].
        candidates: Embeddings of training phrases, [N, D].
        top: How many of the nearest candidates are averaged into a prototype's target.
        threshold: Tau. A prototype lands on a nearer target, and goes only this far towards another.
        sharpness: Gamma, the slope of the change from one case to the other.

    Returns:
        The moved prototypes, [K, D], at length one.
    """
    with jax.default_matmul_precision("float32"):
        prototypes = unit(prototypes)
        targets = representatives(prototypes, unit(candidates), top=top)
        return unit(move_towards(prototypes, targets, threshold=threshold, sharpness=sharpness))


def nll_loss(
    curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"], *, temperature: float
) -> Float[Array, "B K"]:
    """Eq 12: -sum_t q_t log(p(t) + epsilon), where q is a softmax of the curve and p the mixture.

    Args:
        curve: `Output.curve`, [B, T, K]. No gradient flows into it.
        mixture: `Output.mixture`.
        counts: The windows in each text, [B].
        temperature: Of the softmax.

    Returns:
        The loss of each text and prototype, [B, K].
    """
    positions = jnp.arange(curve.shape[1], dtype=curve.dtype)
    is_real = is_window(curve, counts)
    logits = jnp.where(is_real, jax.lax.stop_gradient(curve) / temperature, -1e9)
    observed = jax.nn.softmax(logits, axis=1) * is_real
    log_density = jnp.log(density(mixture, positions) + EPSILON)
    return -(observed * log_density).sum(axis=1)


def gmm_loss(
    curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"], *, temperature: float, sparsity: float
) -> Float[Array, " B"]:
    """Eq 13: Eq 12 plus lambda sum_m |pi_m|, averaged over the prototypes.

    Args:
        curve: `Output.curve`, [B, T, K].
        mixture: `Output.mixture`.
        counts: The windows in each text, [B].
        temperature: As for `nll_loss`.
        sparsity: Lambda.

    Returns:
        The loss of each text, [B].
    """
    nll = nll_loss(curve, mixture, counts, temperature=temperature)
    return (nll + sparsity * mixture.weights.sum(axis=1)).mean(axis=-1)


def sampled_gmm_loss(inputs: LossInputs, weights: LossConfig) -> Float[Array, " B"]:
    """Eq 13, which in training is estimated from a few prototypes at random."""
    curve = inputs.output.curve
    mixture = inputs.output.mixture
    n_prototypes = curve.shape[-1]
    if inputs.key is not None and n_prototypes > _GMM_SAMPLE:
        sample = jax.random.randint(jax.random.fold_in(inputs.key, 1), (_GMM_SAMPLE,), 0, n_prototypes)
        curve = jax.lax.stop_gradient(curve)[..., sample]
        mixture = Mixture(*(part[..., sample] for part in mixture))
    return gmm_loss(curve, mixture, inputs.counts, temperature=weights.temperature, sparsity=weights.sparsity)


def diversity_loss(prototypes: Float[Array, "K D"]) -> Float[Array, ""]:
    """Eq 14 with its sign put right: the positive cosines from a prototype to the others, summed, on average.

    Args:
        prototypes: [K, D], of any length.

    Returns:
        One number, which is zero if no two prototypes point the same way.
    """
    cosines = cosine(prototypes, prototypes) * (1.0 - jnp.eye(len(prototypes)))
    return jax.nn.relu(cosines).sum(axis=1).mean()


def pull_loss(prototypes: Float[Array, "K D"], anchors: Float[Array, "K D"]) -> Float[Array, ""]:
    """The mean cosine distance from each prototype to the embedding of its own phrase. It is not in the paper.

    Args:
        prototypes: [K, D].
        anchors: The phrases' embeddings, [K, D].

    Returns:
        One number from 0 to 2.
    """
    return (1.0 - (unit(prototypes) * unit(anchors)).sum(axis=-1)).mean()


class WithContext(NamedTuple):
    """Window embeddings, and for each window the sum of its tokens' states in a pass over the whole text."""

    inputs: Float[Array, "B T D"]
    context: Float[Array, "B T D"]


class PaperNetwork(BaseNetwork):
    """The paper's network. `BaseNetwork` describes the arguments.

    A subclass may change `embed`, `compare` or `span_rule`. A `similarity_fn` compares both windows and spans. For the
    literal Eq 1, the `encoder` also maps inputs and a keyword `weights`, [B, T, K], to spans, [B, K, D].
    """

    ignored_settings: ClassVar[tuple[str, ...]] = ("model.match_threshold",)

    def setup_space(self) -> None:
        self.adapter = Adapter(self.config.dropout)

    def setup_score(self) -> None:
        self.mixture: nn.Module = MixtureNetwork(
            self.config.components, self.config.means == "peaks", self.config.max_width
        )
        self.head = nn.Dense(self.n_classes)

    def __call__(self, inputs: Any, counts: Int[Array, " B"], *, training: bool = False) -> Output:
        windows = inputs.vectors if isinstance(inputs, Embedded) else self.embed(inputs, training=training)
        curve = self.compare(windows)
        mixture = self.mixture(curve, counts)  # Eq 2-7
        weights = self.span_rule(curve, mixture, counts)  # Eq 8
        spans = self.embed_spans(inputs, windows, weights, counts, training)  # Eq 1
        similarity = self.compare_spans(spans)
        scores, parts = self.score(similarity, curve, weights)
        logits = self.head(scores - self.mean_score)

        # An explanation divides each score among its span's windows.
        shares = scores[:, None] * parts / jnp.maximum(parts.sum(axis=1, keepdims=True), 1e-30)
        self.sow("inner", "shares", shares)
        self.sow("inner", "extents", self.extents(curve, mixture, counts))
        return Output(logits, scores, similarity, curve, mixture)

    @nn.nowrap
    def loss_terms(self, inputs: LossInputs, weights: LossConfig) -> dict[str, Term]:
        """Eq 15: the cross-entropy, plus alpha times Eq 13, plus beta times Eq 14. The paper has no pull."""
        prototypes = inputs.params["prototypes"]
        terms = {
            "cross_entropy": Term(1.0, inputs.label_losses),
            "gmm": Term(weights.gmm, sampled_gmm_loss(inputs, weights)),
            "diversity": Term(weights.diversity, diversity_loss(prototypes)),
        }
        if weights.pull and inputs.phrases is not None:
            scale = _PULL_WITH_SEVERAL_LABELS if self.several_labels else 1.0
            terms["pull"] = Term(weights.pull * scale, pull_loss(prototypes, inputs.phrases))
        return terms

    @nn.nowrap
    def tie_prototypes(self, params: Params, phrases: Float[Array, "K D"]) -> Params:
        """Leave the prototypes as they are. They are trained, and only moved towards their phrases."""
        return params

    @nn.nowrap
    def constrain_head(self, head: Params, before: Params, signs: Float[Array, "K C"] | None) -> Params:
        """Set to zero any weight that has crossed to the wrong side of it. The paper's own weights are free."""
        if signs is None:
            return head
        return head | {"kernel": jnp.where(head["kernel"] * signs < 0, 0.0, head["kernel"])}

    def embed(self, inputs: Any, *, training: bool = False) -> Float[Array, "B T D"]:
        return super().embed(inputs.inputs if isinstance(inputs, WithContext) else inputs, training=training)

    def place(self, embeddings: Float[Array, "B N D"], *, training: bool) -> Float[Array, "B N D"]:
        """Apply the adapter of `model.adapter`. The paper has none, so its recipe turns that off."""
        return unit(self.adapter(unit(embeddings - self.centre), training=training))

    def span_rule(
        self, curve: Float[Array, "B T K"], mixture: Mixture, counts: Int[Array, " B"]
    ) -> Float[Array, "B T K"]:
        """Eq 8: each window's weight in each prototype's span. It is never negative, and zero on padding."""
        return window_weights(mixture, counts, curve.shape[1], ramp=self.config.ramp, cutoff=self.config.cutoff)

    def embed_spans(
        self, inputs: Any, windows: Array, weights: Array, counts: Array, training: bool
    ) -> Float[Array, "B K D"]:
        """Eq 1, in the form that `model.span_embedding` names."""
        if self.config.span_embedding == "literal" and self.encoder is not None:
            spans = unit(self.encoder(inputs, weights=weights))
        elif isinstance(inputs, WithContext):
            spans = unit(span_embedding(weights, inputs.context.astype("float32")))
        else:
            return unit(span_embedding(weights, windows))
        if self.config.adapter:
            spans = self.place(spans, training=training)
        return spans * (counts > 0)[:, None, None]

    def compare_spans(self, spans: Float[Array, "B K D"]) -> Float[Array, "B K"]:
        """Give each prototype's similarity with its own span, and zero if it has none."""
        prototypes = unit(self.prototypes)
        if self.similarity_fn is None:
            return (spans * prototypes).sum(axis=-1)
        own_similarities = jnp.diagonal(self.similarity_fn(spans, prototypes), axis1=1, axis2=2)
        return own_similarities * spans.any(axis=-1)

    def score(
        self, similarity: Float[Array, "B K"], curve: Array, weights: Array
    ) -> tuple[Array, Float[Array, "B T K"]]:
        """Give the scores, and the proportions in which an explanation divides each among its span's windows."""
        return rms_norm(similarity), weights * (jnp.abs(curve) + 1e-6)

    def extents(self, curve: Array, mixture: Mixture, counts: Array) -> Array:
        """Give `Prediction.extents`. Under another span rule, spans are the runs of windows with a share."""
        if type(self).span_rule is not PaperNetwork.span_rule:
            return closest_windows(curve, counts)
        edges = span_extents(mixture, counts, ramp=self.config.ramp)
        return live_extents(edges, mixture, cutoff=self.config.cutoff)
