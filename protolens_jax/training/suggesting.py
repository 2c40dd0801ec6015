"""Choose the texts that are most worth labelling next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import Subset
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor, with_subjects
from protolens_jax.runtime.targets import Rating
from protolens_jax.text.copies import text_keys

_MOST_READ = 50_000
"""Suggestions are chosen among at most this many texts, since each must be encoded."""
_MOST_SUGGESTED = 5000
"""Candidates are compared in pairs, so this limit bounds the memory."""
_POOL = 8
"""The rows are picked among this many times as many of the least sure."""
_LEAST_POOL = 400
"""They are picked among at least this many, so that even a few can be varied."""


class Suggestion(NamedTuple):
    row: int
    text: str
    suggested: Any
    why: str


def _logits_and_subjects(predictor: Predictor, texts: Sequence[str], progress: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each text's logits, and the mean of its windows' subjects."""
    parts = []
    with tqdm(desc="Reading", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
        for chunk in predictor.chunks(texts):
            found, subjects = with_subjects(predictor, chunk)
            means = np.zeros((len(chunk), subjects.shape[1]), np.float32)
            np.add.at(means, np.repeat(np.arange(len(chunk)), found.counts), subjects)
            parts.append((found.logits, normalised(means)))
            bar.update(len(chunk))
    logits, subjects = map(np.concatenate, zip(*parts, strict=True))
    return logits, subjects


def _spread_out(subjects: np.ndarray, doubts: np.ndarray, known: np.ndarray, n: int) -> list[int]:
    """Pick `n` texts in turn. Each is like the most unsure texts that no `known` or picked one is as like."""
    alike = np.square((subjects @ subjects.T).clip(0))
    cover = np.square((subjects @ known.T).max(axis=1, initial=0))
    gains = np.maximum(alike - cover, 0) @ doubts
    chosen: list[int] = []
    for _ in range(n):
        gains[chosen] = -np.inf
        best = int(gains.argmax())
        chosen.append(best)
        moved = np.flatnonzero(alike[best] > cover)
        new_cover = alike[best, moved]
        no_longer_a_gain = (np.minimum(alike[:, moved], new_cover) - cover[moved]).clip(0)
        gains -= no_longer_a_gain @ doubts[moved]
        cover[moved] = new_cover
    return chosen


def _say_why(model: Model, logits: np.ndarray) -> str:
    chances = model.targets.probabilities(logits[None])[0]
    names = model.classes.tolist()
    baseline = model.head.logits(np.zeros((1, len(model.prototypes)), np.float32))[0]
    if np.allclose(logits, baseline):
        return "Nothing in it resembles a prototype."
    if model.targets.several:
        closest = np.abs(chances - 0.5).argmin()
        return f"Unsure whether {names[closest]} applies ({chances[closest]:.0%})."
    first, second = np.argsort(-chances, kind="stable")[:2]
    return f"Between {names[first]} ({chances[first]:.0%}) and {names[second]} ({chances[second]:.0%})."


def suggestions(predictor: Predictor, texts: Sequence[str], n: Any, *, progress: bool) -> list[Suggestion]:
    """Choose the texts that are most worth labelling. None is blank, a copy of another, or labelled already."""
    model = predictor.model
    if isinstance(model.targets, Rating):
        raise ProtoLensError("Suggestions need a model of classes, and this one rates.")
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= _MOST_SUGGESTED:
        raise ProtoLensError(f"The number of rows to suggest must be from 1 to {_MOST_SUGGESTED:,}, not {n!r}.")
    n = int(n)
    keys, rows = np.unique(text_keys(texts), return_index=True)
    labelled = np.concatenate(model.provenance.split or [keys[:0]])
    unlabelled = np.sort(rows[~np.isin(keys, labelled)]).tolist()
    rows = np.array([row for row in unlabelled if not is_blank(texts[row])], np.intp)
    if n > len(rows):
        raise ProtoLensError(
            f"Cannot suggest {n:,} rows: of the {len(texts):,} texts, {len(rows):,} are different and not yet labelled."
        )
    if len(rows) > _MOST_READ:
        notify([f"Choosing among a random {_MOST_READ:,} of the {len(rows):,} texts, which is plenty."])
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_READ, replace=False))
    logits, subjects = _logits_and_subjects(predictor, Subset(texts, rows), progress)
    doubts = np.exp(-model.targets.margins(logits))
    pool_size = min(max(_POOL * n, _LEAST_POOL), n + _MOST_SUGGESTED)
    pool = np.argsort(-doubts, kind="stable")[:pool_size]
    is_labelled = [not prototype.guessed for prototype in model.prototypes]
    known = model.space.subjects(model.params["prototypes"], model.params)[is_labelled]
    chosen = pool[_spread_out(subjects[pool], doubts[pool], known, n)]
    labels = model.targets.named(model.targets.decide(logits[chosen]), model.classes)
    return [
        Suggestion(int(rows[at]), texts[rows[at]], label, _say_why(model, logits[at]))
        for at, label in zip(chosen.tolist(), labels, strict=True)
    ]
