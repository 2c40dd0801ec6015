"""Checks on the rows, on a user's own parts and on the result. Each message says what to do."""

import collections
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from sklearn.metrics import balanced_accuracy_score
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.data.labels import class_counts, scale_notices
from protolens_jax.data.splits import Examples, strata, stratified_order, stratified_sample
from protolens_jax.model.network import CONSTANTS, Network, Output, apply_with_inner, embed, init, without_encoder
from protolens_jax.report.terminal import shortcut_text
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing, one_line
from protolens_jax.runtime.heads import Head, Linear
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import Split
from protolens_jax.runtime.targets import Targets
from protolens_jax.text.words import text_keys
from protolens_jax.training.heads import HeadTask, Scored

# What a user must know before believing a score. Each notice says what to do, and clean data gets none.

_MANY_COPIES = 0.05
"""Copies get a notice from this share of the rows, where they start to move the scores."""
_FEWEST_OF_A_CLASS = 10
"""A class with fewer rows has hardly one held out."""
_FEWEST_HELD_OUT = 20
"""With fewer held-out rows, each is worth over five points of accuracy."""
_LENGTH_GAIN = 0.5
"""Length tells the label if it gets this far from chance to a perfect balanced accuracy."""
_SURELY_LEARNED = 0.85
"""An AUC above this gets no notice, however few the rows."""


def _copies(parts: Sequence[Examples]) -> Iterator[str]:
    keys = np.concatenate([text_keys(part.texts) for part in parts])
    if (copies := len(keys) - len(np.unique(keys))) >= max(_MANY_COPIES * len(keys), 1):
        yield f"{copies:,} of the {len(keys):,} rows are copies of other texts. " + (
            "No other rows could be held out, so the validation scores mean nothing. Add different texts."
            if np.isin(keys[len(parts[0]) :], keys[: len(parts[0])]).any()
            else "Copies are kept on one side of the split, but each still counts in training. Remove them, unless "
            "they are meant to count more."
        )
    texts = [(part, at) for part in parts for at in range(len(part))]
    groups = collections.defaultdict(list)
    values, counts = np.unique(keys, return_counts=True)
    for place in np.flatnonzero(np.isin(keys, values[counts > 1])).tolist():
        part, at = texts[place]
        groups[" ".join(part.texts[at].casefold().split())].append((part.labels[at].tobytes(), part.texts[at]))
    if clashes := [one_line(group[0][1], 60) for group in groups.values() if len({label for label, _ in group}) > 1]:
        yield (
            f"The same text has contradictory labels in {len(clashes):,} case(s): {listing(clashes, 3)}. Correct them "
            "or, if a text can have several labels, give it one row with all of them."
        )


def _length(train: Examples) -> Iterator[str]:
    """Fit a small tree to the lengths of half the rows, and score it on the other half."""
    some = stratified_sample(train, 20_000, 0)
    lengths, labels = np.array([[len(text.split())] for text in some.texts]), strata(some.labels)
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    order = stratified_order(labels, 0)
    order = order[counts[labels[order]] >= 2 * _FEWEST_OF_A_CLASS]
    if (n_classes := len(np.unique(labels[order]))) < 2:
        return
    fitting, held = np.array_split(order, 2)
    tree = DecisionTreeClassifier(
        max_leaf_nodes=2 * n_classes, min_samples_leaf=5, class_weight="balanced", random_state=0
    )
    score = balanced_accuracy_score(labels[held], tree.fit(lengths[fitting], labels[fitting]).predict(lengths[held]))
    if score - 1 / n_classes >= _LENGTH_GAIN * (1 - 1 / n_classes):
        yield (
            f"Length alone predicts the label, with a balanced accuracy of {score:.2f}, where guessing gives "
            f"{1 / n_classes:.2f}. The model may lean on it. If new texts will differ, sample the classes alike."
        )


def data_notices(train: Examples, validation: Examples, classes: np.ndarray, *, known: bool = False) -> list[str]:
    """Check the rows before any long work.

    If a model has `known` some classes before, these rows need not have them.
    """
    notices = [*_copies([train, validation]), *_length(train)]
    notices += scale_notices(classes.tolist()) * (train.labels.ndim == 1)
    if not len(validation):  # Cross-validation follows, and gives an interval.
        return notices
    counts = sum(class_counts(part.labels, len(classes)) for part in (train, validation))
    if rare := classes[(counts < _FEWEST_OF_A_CLASS) & ((counts > 0) | (not known))].tolist():
        notices.append(
            f"These classes have fewer than {_FEWEST_OF_A_CLASS} rows, too few to learn or to judge: {listing(rare)}. "
            "Add rows, or merge each with a similar class."
        )
    if len(validation) < _FEWEST_HELD_OUT:
        notices.append(
            f"Only {len(validation)} rows are held out, too few to judge the model or its confidence. "
            "Add rows, or measure it on a test table or by cross-validation."
        )
    return notices


def overlap_notices(train: Examples, test: Examples) -> list[str]:
    """Check a test split that the user made for copies of training texts."""
    if (copies := np.isin(text_keys(test.texts), text_keys(train.texts)).sum()) < _MANY_COPIES * len(test):
        return []
    return [
        f"{copies:,} of the {len(test):,} test texts are copies of training texts, so the test score will be too "
        "high. Remove them from one of the two tables."
    ]


def result_notices(metrics: Mapping[str, Any]) -> list[str]:
    """Check that the model beats guessing: its AUC must be two standard errors above that of random scores."""
    if metrics.get("unmeasured"):
        return ["No row has a label, so the model's accuracy is unmeasured. Label the rows that `suggest` picks."]
    if "mae" in metrics:
        return ["The model is no better than giving every text the median rating."] * (
            metrics["mae"] >= metrics["mae_of_the_median"]
        )
    rows, sizes = metrics["rows"], [scores["rows"] for scores in metrics["per_class"].values()]
    variances = [(rows + 1) / (12 * size * (rows - size)) for size in sizes if 0 < size < rows]
    if not variances:
        return []
    independent = len(variances) - ("confusion_matrix" in metrics)  # Rival classes' probabilities add up to one.
    if metrics["auc"] >= min(0.5 + 2 * math.sqrt(np.mean(variances) / max(independent, 1)), _SURELY_LEARNED):
        return []
    return [
        f"As far as {rows:,} held-out rows can tell, the model is no better than guessing (AUC {metrics['auc']:.2f}). "
        "Check that the labels belong to the texts and that the encoder reads their language, or add rows."
    ]


def shortcut_notices(model: Model) -> list[str]:
    if not (shortcuts := model.provenance.shortcuts):
        return []
    shown = "; ".join(map(shortcut_text, shortcuts[:3]))
    return [
        f"Boilerplate gives the label away: {shown}{f', and {len(shortcuts) - 3} more' * (len(shortcuts) > 3)}. If new "
        "texts will lack it, make the model ignore it with `protolens edit ignore`, or in Python `model.ignore`."
    ]


def leak_notices(split: Split | None, held_out: Examples) -> list[str]:
    """Check that rows which are held out from an earlier model were not among its training rows."""
    advice = "Measure it on a test table."
    if split is None:
        return [
            f"The model has no record of its training texts. If these include them, its scores are too high. {advice}"
        ]
    if np.isin(text_keys(held_out.texts), split.train).any():
        return [f"The model has trained on all of these texts, so its scores on them are too high. {advice}"]
    return []


# Refuse, before any long work, a user's network or head that could not be explained or saved.

_TEXTS = 3
"""A user's network is tried on this many texts, of different lengths."""
_WINDOWS = 6
"""The longest has this many windows."""
_apply = jax.jit(apply_with_inner, static_argnums=0)


def check_network(network: Network) -> None:
    """Refuse a user's network that could not be explained. It runs on random windows, with random parameters."""
    bare, rng = without_encoder(network), np.random.default_rng(0)
    windows = rng.normal(size=(_TEXTS, _WINDOWS, bare.dim)).astype(np.float32) + 1.0
    counts = np.array([_WINDOWS, _WINDOWS - 2, 1], np.int32)
    params = jax.jit(init, static_argnums=0)(bare, jax.random.key(0), windows, counts)
    moved = {name: value for name, value in params.items() if name not in CONSTANTS}
    params |= jax.tree.map(lambda x: x + rng.normal(scale=0.3 / bare.dim**0.5, size=x.shape).astype(x.dtype), moved)
    vectors = np.asarray(embed(bare, params, windows)).reshape(-1, bare.width)
    params["prototypes"] = np.resize(vectors, (bare.config.n_prototypes, bare.width))  # So that windows match.
    output, inner = _apply(bare, params, windows, counts)
    if fault := _fault(output, inner, Linear.of(params), counts):
        raise ProtoLensError(f"{type(network).__name__} cannot be explained: {fault}. See docs/python.md.")
    windows[:, 0] = -windows[:, 0]
    if not np.allclose(_apply(bare, params, windows, counts)[0].curve[:, 1:], output.curve[:, 1:], atol=1e-4):
        message = f"In {type(network).__name__}, a window's similarity depends on other windows, so a span is not all"
        warnings.warn(f"{message} that was scored.", ProtoLensWarning, stacklevel=4)


def _fault(output: Output, inner: Mapping[str, Array], head: Linear, counts: np.ndarray) -> str | None:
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


def check_head(head_type: type[Head], network: Network, targets: Targets) -> None:
    """Refuse a user's head that could not be explained or saved. It is fitted to made-up scores."""
    k, n_classes, rng = network.config.n_prototypes, network.n_classes, np.random.default_rng(0)
    numbers, owners, name = np.arange(10 * max(n_classes, 10)) % n_classes, np.arange(k) % n_classes, head_type.__name__
    scores = rng.random((len(numbers), k)) * (rng.random((len(numbers), k)) < 0.2 + 0.5 * (numbers[:, None] == owners))
    labels = np.eye(n_classes, dtype=bool)[numbers] if targets.several else numbers
    rows = Scored(scores.astype(np.float32), labels, np.ones(len(numbers)))
    head, some = head_type.fit(HeadTask(rows, rows, n_classes, owners, network.config, None, targets)), rows.scores[:8]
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
