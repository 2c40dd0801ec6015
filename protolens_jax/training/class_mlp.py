"""Train the class MLP, which says how far a window leans to each class. It is frozen afterwards.

There are no prototypes yet, so a text's logits come straight from its windows' leanings. Nothing is padded to the
longest text, every step has one shape, and all folds share one compilation.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.splits import Examples, Origin, stratified_order
from protolens_jax.model.losses import label_loss
from protolens_jax.model.network import CLASS_MLP_WIDTH, ClassMlp, pooled, subject_width, unit
from protolens_jax.runtime.score import centred, normalised
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import padded, runs
from protolens_jax.training import made_up
from protolens_jax.training.made_up import COMPLAINT, FACT, PRAISE
from protolens_jax.training.step import cosine_rate
from protolens_jax.training.task import WindowSample

# Find out whether the classes are moods and, if they are, label made-up clauses for the class MLP to learn from.

_MOST_TEXTS = 2000
"""More texts show the classes' moods, and name the same things, no better."""
_CLEAR_MOOD = 0.15
"""The mean mood of a class's texts, from -1 to 1, beyond which it is a class of praise or of complaint."""
_EXPLAINED = 0.25
"""The classes are moods if they explain this share of the variance in the texts' moods."""
_MOST_CLASSES = 11
"""A scale has at most this many classes. More are about things, though some of the things may be unwelcome."""
_MOST_UNDONE = 2000
"""At most this many negations are undone, since each is one more clause to encode."""

Embed = Callable[[Sequence[str]], np.ndarray]


class ClauseLabels(NamedTuple):
    """Embeddings of made-up clauses, and what the class MLP may say of them.

    Attributes:
        framed: Praise, complaints and plain facts about the things that the texts name, [N, D].
        allowed: The classes, and last the neutral, that each of those may lean to, [N, C + 1].
        people: Sentences that only say who someone is, which are all neutral.
        negated: Real clauses with one negation.
        undone: The same clauses without it. Each must not lean the way that it did.
    """

    framed: np.ndarray
    allowed: np.ndarray
    people: np.ndarray
    negated: np.ndarray
    undone: np.ndarray


def moods_of(embeddings: np.ndarray, embed: Embed) -> np.ndarray:
    """Score each embedding from -1 for a complaint to 1 for praise, by a ridge regression on general frames."""
    frames = made_up.in_frames()
    known, moods = embed(frames.clauses).astype(np.float32), np.array([-1.0, 1.0, 0.0], np.float32)[frames.moods]
    centre = known.mean(axis=0)
    known = normalised(known - centre)
    direction = np.linalg.solve(known.T @ known + np.eye(known.shape[1], dtype=np.float32), known.T @ moods)
    return np.clip(2 * normalised(embeddings.astype(np.float32) - centre) @ direction, -1, 1)


def _moods_of_classes(sample: WindowSample, rows: np.ndarray, members: np.ndarray, embed: Embed) -> np.ndarray | None:
    """The mood of each class, if the classes are moods. `members` says which classes each of the `rows` has."""
    windows, owners = runs(np.cumsum(sample.counts)[rows] - sample.counts[rows], sample.counts[rows])
    moods = np.bincount(owners, moods_of(sample.embeddings[windows], embed), len(rows)) / sample.counts[rows]
    means = moods @ members / np.maximum(members.sum(axis=0), 1)
    explained = np.var(members @ means) / (np.var(moods) + 1e-9)
    by_chance = (members.shape[1] - 1) / max(len(rows) - 1, 1) * (len(rows) > 2 * members.shape[1])
    if explained < _EXPLAINED + by_chance or means.max() < _CLEAR_MOOD / 3 or means.min() > 0:
        return None
    if np.ptp(means) < 2 * _CLEAR_MOOD:
        return None
    places = (means - means.min()) / np.ptp(means)
    return np.where(places < 1 / 3, COMPLAINT, np.where(places > 2 / 3, PRAISE, FACT))


def clause_labels(
    sample: WindowSample, known: np.ndarray, more_texts: Sequence[str], targets: Targets, n_classes: int, embed: Embed
) -> ClauseLabels | None:
    """Make and label clauses for the class MLP, or give None unless the classes are moods.

    Where the classes are topics or intents, a mention is evidence. Only the `known` rows' labels are read, and
    `more_texts` only name more things.
    """
    if targets.several or n_classes > _MOST_CLASSES:
        return None
    given = np.flatnonzero(known & ~sample.rows.of_origin(Origin.GUESSED) & (sample.counts > 0))
    ordered = given[stratified_order(sample.rows.labels[given], 0)]
    rows = ordered[:_MOST_TEXTS]
    moods = _moods_of_classes(sample, rows, targets.indicators(sample.rows.labels[rows], n_classes), embed)
    if moods is None:
        return None

    nouns = made_up.nouns_of([*sample.rows.take(rows).texts, *more_texts[:_MOST_TEXTS]])
    labelled: Examples = sample.rows.take(ordered[: 10 * _MOST_TEXTS])
    text_moods = moods[targets.indicators(labelled.labels, n_classes).argmax(axis=1)]
    framed = made_up.in_frames(nouns, made_up.telling_adjectives(labelled.texts, text_moods.tolist()))
    allowed = np.append(moods, FACT) == np.array(framed.moods)[:, None]

    windows = np.flatnonzero(np.isin(sample.owners, rows)).tolist()
    undone: list[Any] = [(window, clause) for window in windows if (clause := made_up.undone(sample.string(window)))]
    windows, clauses = ([pair[at] for pair in undone[:_MOST_UNDONE]] for at in (0, 1))
    people = embed(made_up.about_people(nouns))
    return ClauseLabels(embed(framed.clauses), allowed, people, sample.embeddings[windows], embed(clauses))


# The training itself.

_MEASURED_WINDOWS = 30_000
"""The subjects' axes are measured on about this many."""
_PASSES = 14
"""The passes over the windows, for two classes. More classes take more, by the bits that it takes to name one."""
_FEWEST_STEPS = 220
"""The fewest steps for two classes. Fewer leave a small data set unlearned."""
_MOST_STEPS = 2200
"""The most steps, which bounds the time on a large data set."""
_OPTIMISER = optax.adamw(3e-3, weight_decay=0.01)
_NOISE = 7.0
"""The variance of the noise on a unit embedding, in units of `model.dropout`."""
_NOISE_ROWS = 4096
"""Noise is drawn once, and each step takes a run of it. Drawing it anew would take longer than the step."""
_SCARCE = 16
"""With this many rows for each class, half of the noise that is meant for scarce rows is added."""
_FLATTENING = 0.37
"""Among many classes the logits are scaled down by this power of the bits, so that a runner-up still matches."""

_GAIN = 0.7
"""Roughly the match with a prototype that a window gets for each unit of its class probability."""
_BEST_MATCH_GAIN = 5.0
"""With several labels, what a window that leans wholly to a label adds to its logit, roughly."""
_WINDOW_WEIGHT = 0.03
"""The weight of the loss on each window alone. More makes mere mentions count."""
_NEUTRAL_CREDIT = 0.2
"""In that loss, being neutral is worth this much beside leaning to the text's own class."""

_FRAMED = 96
"""A step has this many made-up clauses of praise, complaint and fact."""
_PEOPLE = 32
"""It has this many neutral sentences about people."""
_UNDONE = 32
"""It has this many pairs of a clause with its negation and without."""
_NOISE_ON_MADE_UP = 0.3
"""Made-up clauses get this share of the noise. One word may tell two apart, and all of it would hide that."""
_PEOPLE_WEIGHT = 1.5
"""The weight of the loss that keeps sentences about people neutral. It is high, since their labels are certain."""
_UNDONE_WEIGHT = 0.1
"""The weight of the loss on undone negations. It is low, since a clause may still be a complaint without its "not"."""
_LEAST_FRAMES_WEIGHT = 0.1
"""Frames weigh more where rows are few. With many rows, twice this cost Yelp half a point of accuracy."""


class _Batch(NamedTuple):
    """Windows end to end, and the text of each. Padding belongs to a text past the last."""

    embeddings: Any
    texts: Any
    labels: Any
    weights: Any
    made_up: ClauseLabels | None


class _Fixed(NamedTuple):
    centre: Any
    noise: Any
    frames_weight: Any
    prior_logits: Any


def subject_axes(embeddings: np.ndarray, n_classes: int) -> Params:
    """Measure the `centre`, and the `whitening` to principal axes of equal variance. Few windows give shrunken axes."""
    some = embeddings[:: len(embeddings) // _MEASURED_WINDOWS + 1].astype(np.float32)
    centre = some.mean(axis=0)
    x, dim = normalised(some - centre), some.shape[1]
    # A spread that is the same along every axis counts as much as one window for each dimension.
    variances, axes = np.linalg.eigh((x.T @ x + np.eye(dim)) / (len(x) + dim))
    top = slice(None, -subject_width(dim, n_classes) - 1, -1)
    return {"centre": centre, "whitening": (axes[:, top] / np.sqrt(variances[top])).astype(np.float32)}


def _text_loss(logs: jax.Array, batch: _Batch, targets: Targets, prior_logits: Any) -> jax.Array:
    """Give each text's loss under a plain form of the model's score."""
    leanings, texts = jnp.exp(logs[:, :-1]), batch.texts
    count, n_classes = leanings.shape
    if targets.several:
        best = jnp.maximum(jax.ops.segment_max(logs[:, :-1], texts, count), -30.0)
        return label_loss(prior_logits + _BEST_MATCH_GAIN * jnp.exp(0.5 * best), batch.labels, targets)
    # A bounded sum takes far too long to single out one class of many, so it gives way to a log as they grow.
    bounded = 1 / math.log2(n_classes)
    logits = prior_logits + bounded * pooled(_GAIN * leanings, texts, count, targets)
    logits += (1 - bounded) * jnp.log(jax.ops.segment_sum(leanings, texts, count) + 1e-3 / n_classes)

    # A window should lean to its text's class or else be neutral, and a text's only window cannot be neutral.
    sizes = jnp.maximum(jax.ops.segment_sum(jnp.ones(count), texts, count), 1)
    sides = batch.labels > 0 if isinstance(targets, Rating) else batch.labels
    own = (leanings * jax.nn.one_hot(sides.astype(int), n_classes)[texts % count]).sum(axis=1)
    neutral = _NEUTRAL_CREDIT * jnp.exp(logs[:, -1]) * (sizes[texts % count] > 1)
    of_windows = jax.ops.segment_sum(-jnp.log(own + neutral + 0.1), texts, count) / sizes
    return label_loss(logits, batch.labels, targets) + _WINDOW_WEIGHT * of_windows


def _made_up_loss(logs: list[jax.Array], allowed: Any, frames_weight: Any) -> jax.Array:
    framed, people, negated, undone = logs
    in_frames = -jax.nn.logsumexp(jnp.where(allowed, framed, -1e9), axis=1).mean()
    same_way = jax.lax.stop_gradient(jnp.exp(negated[:, :-1])) * -jnp.log1p(-0.999 * jnp.exp(undone[:, :-1]))
    return frames_weight * in_frames - _PEOPLE_WEIGHT * people[:, -1].mean() + _UNDONE_WEIGHT * same_way.sum() / _UNDONE


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2, compiler_options=COMPILER_OPTIONS)
def _step(module: ClassMlp, targets: Targets, state: Any, batch: _Batch, fixed: _Fixed, start: Any, rate: Any) -> Any:
    (params, opt_state), made_up = state, batch.made_up
    parts = [batch.embeddings, *((made_up.framed, made_up.people, made_up.negated, made_up.undone) if made_up else ())]
    x = unit(jnp.concatenate(parts).astype("float32") - fixed.centre)
    scales = np.where(np.arange(len(x)) < len(batch.embeddings), 1, _NOISE_ON_MADE_UP).astype(np.float32)
    x += scales[:, None] * jax.lax.dynamic_slice_in_dim(fixed.noise, start, len(x))

    def loss(params: Params) -> jax.Array:
        every: Any = module.apply({"params": params}, x)
        logs, *others = jnp.split(every, np.cumsum(list(map(len, parts[:-1]))).tolist())
        total = _text_loss(logs, batch, targets, fixed.prior_logits) @ batch.weights / batch.weights.sum()
        return total + (_made_up_loss(others, made_up.allowed, fixed.frames_weight) if made_up else 0.0)

    updates, opt_state = _OPTIMISER.update(jax.grad(loss)(params), opt_state, params)
    return optax.tree.add_scale(params, rate, updates), opt_state


def _some(made_up: ClauseLabels, rng: np.random.Generator) -> ClauseLabels:
    framed, people = rng.integers(len(made_up.framed), size=_FRAMED), rng.integers(len(made_up.people), size=_PEOPLE)
    pairs = rng.integers(len(made_up.undone) or 1, size=_UNDONE * bool(len(made_up.undone)))
    places = (framed, framed, people, pairs, pairs)
    return ClauseLabels(*(part[own] for part, own in zip(made_up, places, strict=True)))


def _batches(
    sample: WindowSample,
    labels: np.ndarray,
    weights: np.ndarray,
    made_up: ClauseLabels | None,
    rng: np.random.Generator,
) -> Iterator[_Batch]:
    """Yield batches without end, in shuffled passes over the rows that have weight.

    A long text gives only its start.
    """
    size = _batch_size(sample)
    counts, firsts = np.minimum(sample.counts, size), np.cumsum(sample.counts) - sample.counts
    while True:
        order = rng.permutation(np.flatnonzero(counts * weights))
        while len(order):
            fitting = np.searchsorted(np.cumsum(counts[order[:size]]), size, "right")
            rows, order = order[:fitting], order[fitting:]
            windows, texts = runs(firsts[rows], counts[rows])
            yield _Batch(
                padded(sample.embeddings[windows], size),
                np.append(texts, np.full(size - len(texts), size)).astype(np.int32),
                padded(labels[rows], size),
                padded(weights[rows].astype(np.float32), size),
                made_up and _some(made_up, rng),
            )


def _batch_size(sample: WindowSample) -> int:
    """Choose the windows in a step: enough for some dozens of texts, and at most a quarter of all that there are."""
    wanted = min(48 * sample.counts.mean(), sample.counts.sum() / 4)
    return int(np.clip(2 ** round(math.log2(max(wanted, 1))), 128, 1024))


def _noise(
    sample: WindowSample, members: np.ndarray, centre: np.ndarray, dropout: float, rng: np.random.Generator
) -> np.ndarray:
    """What is added to the embeddings, so that the MLP does not learn them by heart.

    There is more of it for fewer rows in each class. Where windows are scarce, part of it is how
    windows differ from their class's mean, since one class's texts vary in wording much as another's do.
    """
    n_classes, dim, used = members.shape[1], len(centre), np.flatnonzero(members.sum(axis=1)[sample.owners])
    scarcity = _SCARCE / (_SCARCE + members.sum() / n_classes)
    variance = _NOISE * dropout * (1 + scarcity)
    noise = rng.standard_normal((_NOISE_ROWS, dim), np.float32) * np.float32((variance / dim) ** 0.5)
    windows = rng.choice(used, _NOISE_ROWS)
    x, classes = centred(sample.embeddings[windows], {"centre": centre}), members[sample.owners[windows]].astype("f4")
    means = classes.T @ x / np.maximum(classes.sum(axis=0), 1)[:, None]
    deviations = x - classes @ means / classes.sum(axis=1, keepdims=True)
    return noise + np.float32(scarcity**0.5) * deviations * rng.standard_normal((_NOISE_ROWS, 1), np.float32)


def first_params(dim: int, n_classes: int, seed: int) -> Params:
    """Draw the parameters of a `ClassMlp` that leans to every class alike. NumPy needs no compiling for that."""
    kernel = np.random.default_rng(seed).standard_normal((dim, CLASS_MLP_WIDTH), np.float32) / np.float32(dim**0.5)
    classes = np.zeros((CLASS_MLP_WIDTH, n_classes + 1), np.float32)
    return {
        "hidden": {"kernel": kernel, "bias": np.zeros(CLASS_MLP_WIDTH, np.float32)},
        "classes": {"kernel": classes, "bias": classes[0].copy()},
    }


def trained_class_mlp(
    sample: WindowSample,
    labels: np.ndarray,
    weights: np.ndarray,
    made_up: ClauseLabels | None,
    space: Params,
    targets: Targets,
    *,
    dropout: float,
    seed: int,
) -> Params:
    """Train the class MLP from the parameters in `space`. A row of the `sample` with no weight is left out."""
    params, rng = space["leaning"], np.random.default_rng(seed)
    n_classes, used = len(params["classes"]["bias"]) - 1, (weights > 0) & (sample.counts > 0)
    members = targets.indicators(labels, n_classes) & used[:, None]
    if not members.any():
        return params
    bits = math.log2(n_classes)
    windows = _PASSES * bits * (sample.counts @ np.minimum(weights, 1))
    steps = int(np.clip(windows / _batch_size(sample), _FEWEST_STEPS * bits**0.5, _MOST_STEPS))
    fixed = _Fixed(
        centre=space["centre"],
        noise=_noise(sample, members, space["centre"], dropout, rng),
        frames_weight=np.float32(_LEAST_FRAMES_WEIGHT + 150 / (50 + weights.sum())),
        prior_logits=targets.prior_logits(labels, weights, n_classes).astype(np.float32),
    )
    moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(_OPTIMISER.init, params))
    fixed, state = jax.device_put((fixed, jax.tree.map(np.array, (params, moments))), may_alias=False)
    latest_start = _NOISE_ROWS - _batch_size(sample) - _FRAMED - _PEOPLE - 2 * _UNDONE
    for done, batch in enumerate(itertools.islice(_batches(sample, labels, weights, made_up, rng), steps)):
        start, rate = np.int32(rng.integers(latest_start)), np.float32(cosine_rate((done + 0.5) / steps))
        state = _step(ClassMlp(n_classes), targets, state, batch, fixed, start, rate)
    found = jax.tree.map(np.array, state[0])
    scale = np.float32(1 if targets.several else bits**-_FLATTENING)
    return found | {"classes": {name: x * scale for name, x in found["classes"].items()}}
