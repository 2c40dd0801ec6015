"""One pass over the texts. It keeps each text's clearest clause for each theme, and adds up the impacts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import Subset
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.predictor import Predictor, with_subjects
from protolens_jax.runtime.space import subject_part
from protolens_jax.summary.emerging import KNOWN, find_centres, members
from protolens_jax.text.batches import chunks

_SAME_SUBJECT, _CLEAR_MATCH = 0.3, 0.1
"""A clause raises a theme if its subject has this cosine with the phrase's, and it matches by this much."""
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS, _CHUNK_CHARACTERS = 20_000, 3_000_000, 1_000_000
_FEWEST_CHARACTERS = 12


class Mentions(NamedTuple):
    """One entry for each text and each theme, or emerging subject, that it raises, with its clearest clause."""

    rows: np.ndarray
    themes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    strengths: np.ndarray


def _clearest(rows: np.ndarray, themes: np.ndarray, offsets: np.ndarray, strengths: np.ndarray) -> Mentions:
    order = np.lexsort((-strengths, themes, rows))
    kept = order[(np.diff(rows[order], prepend=-1) != 0) | (np.diff(themes[order], prepend=-1) != 0)]
    columns = (x.astype(np.int32) for x in (rows[kept], themes[kept], *offsets[kept].T))
    return Mentions._make([*columns, strengths[kept].astype(np.float32)])


class Findings(NamedTuple):
    """`scores`, [groups, K], and `outputs`, [groups, C], are the sums over each group's texts."""

    mentions: Mentions
    emerging: Mentions
    scores: np.ndarray
    outputs: np.ndarray


class _Reader:
    def __init__(self, predictor: Predictor, themes: np.ndarray) -> None:
        self._predictor, self._themes, model = predictor, themes, predictor.model
        self._phrases = subject_part(model.params["prototypes"], model.params)
        usual = model.provenance.usual_subjects
        self._known = self._phrases if usual is None else np.vstack([self._phrases, usual])
        self._least = model.settings["model.match_threshold"] + _CLEAR_MATCH

    def mentions(self, found: Prediction, subjects: np.ndarray, rows: np.ndarray) -> Mentions:
        """A clause counts for the theme of its best match or, with several labels, of each."""
        texts, windows, prototypes, cosines, _ = found.matches
        windows = found.edges[texts] + windows
        clear = cosines >= (
            self._least if self._predictor.model.targets.several else found.closeness[windows].clip(self._least)
        )
        texts, windows, prototypes, cosines = (x[clear] for x in (texts, windows, prototypes, cosines))
        kept = np.einsum("ws,ws->w", subjects[windows], self._phrases[prototypes]) >= _SAME_SUBJECT
        return _clearest(rows[texts[kept]], self._themes[prototypes[kept]], found.offsets[windows[kept]], cosines[kept])

    def new_windows(
        self, found: Prediction, subjects: np.ndarray, near: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The windows that say something new, and their cosines with what is known. Only those `near` are looked at."""
        wanted = np.diff(found.offsets)[:, 0] >= _FEWEST_CHARACTERS
        windows = np.flatnonzero(wanted if near is None else wanted & near)
        blocks = (windows[start : start + 4096] for start in range(0, len(windows), 4096))
        known = np.concatenate([np.empty(0), *((subjects[block] @ self._known.T).max(axis=1) for block in blocks)])
        return windows[known < KNOWN], known[known < KNOWN]


def _parts(texts: Sequence[str]) -> Iterator[np.ndarray]:
    """The places of the texts, a part at a time. The first is a random sample, in which emerging subjects are found."""
    order = np.random.default_rng(0).permutation(len(texts))
    sizes = np.cumsum([len(texts[at]) for at in order[:_SAMPLED_TEXTS].tolist()])
    first = max(int(np.searchsorted(sizes, _SAMPLED_CHARACTERS)), 1)
    yield np.sort(order[:first])
    for chunk in chunks(np.sort(order[first:]).tolist(), 8192, _CHUNK_CHARACTERS, lambda at: len(texts[at])):
        yield np.array(chunk)


def read_all(
    predictor: Predictor, texts: Sequence[str], themes: np.ndarray, groups: np.ndarray, *, progress: bool
) -> Findings:
    """`themes` has the number of each prototype's theme, and `groups` that of each text's group."""
    reader, model = _Reader(predictor, themes), predictor.model
    centres: np.ndarray | None = None
    scores, outputs = (np.zeros((groups.max() + 1, width)) for width in (len(themes), len(model.classes)))
    mentions, emerging = [], []
    with tqdm(desc="Reading", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
        for rows in _parts(texts):
            parts = []
            for chunk in predictor.chunks(Subset(texts, rows)):
                parts.append(with_subjects(predictor, chunk))
                bar.update(len(chunk))
            found, subjects = Prediction.joined([x for x, _ in parts]), np.concatenate([x for _, x in parts])
            membership = (groups[rows] == np.arange(len(scores))[:, None]).astype(np.float64)
            scores, outputs = scores + membership @ found.scores, outputs + membership @ found.logits
            mentions.append(reader.mentions(found, subjects, rows))
            owners = np.repeat(rows, found.counts)
            near = None if centres is None else members(subjects, np.zeros(len(subjects)), centres)[0] >= 0
            windows, known = reader.new_windows(found, subjects, near)
            centres = find_centres(subjects[windows], known, owners[windows], len(rows)) if centres is None else centres
            own, cosines = members(subjects[windows], known, centres)
            windows = windows[own >= 0]
            emerging.append(_clearest(owners[windows], own[own >= 0], found.offsets[windows], cosines[own >= 0]))
    joined = (Mentions(*map(np.concatenate, zip(*parts, strict=True))) for parts in (mentions, emerging))
    return Findings(next(joined), next(joined), scores, outputs)
