"""One pass over the texts. It keeps each text's clearest clause for each theme, and adds up the impacts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import Subset
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.predictor import Predictor, with_subjects
from protolens_jax.runtime.space import subject_part, unwhitened
from protolens_jax.summary.emerging import Clauses, NewSubjects, new_subjects
from protolens_jax.text.batches import chunks

_SAME_SUBJECT, _CLEAR_MATCH = 0.3, 0.1
"""A clause raises a theme if its subject has this cosine with the phrase's, and it matches by this much."""
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS, _CHUNK_CHARACTERS = 20_000, 3_000_000, 1_000_000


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
        self.phrases = subject_part(model.params["prototypes"], model.params)
        self._least = model.settings["model.match_threshold"] + _CLEAR_MATCH

    def mentions(self, found: Prediction, subjects: np.ndarray, rows: np.ndarray) -> Mentions:
        """A clause counts for the theme of its best match or, with several labels, of each."""
        texts, windows, prototypes, cosines, _ = found.matches
        windows = found.edges[texts] + windows
        clear = cosines >= (
            self._least if self._predictor.model.targets.several else found.closeness[windows].clip(self._least)
        )
        texts, windows, prototypes, cosines = (x[clear] for x in (texts, windows, prototypes, cosines))
        own, theirs = (unwhitened(x, self._predictor.model.params) for x in (subjects[windows], self.phrases))
        kept = np.einsum("ws,ws->w", own, theirs[prototypes]) >= _SAME_SUBJECT
        return _clearest(rows[texts[kept]], self._themes[prototypes[kept]], found.offsets[windows[kept]], cosines[kept])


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
    new: NewSubjects | None = None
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
            clauses = Clauses(
                Subset(texts, rows), np.repeat(np.arange(len(rows)), found.counts), found.offsets, subjects
            )
            new = new or new_subjects(clauses, model.provenance.wording, reader.phrases)
            windows, own, cosines = new.members(clauses)
            emerging.append(_clearest(rows[clauses.owners[windows]], own, found.offsets[windows], cosines))
    joined = (Mentions(*map(np.concatenate, zip(*parts, strict=True))) for parts in (mentions, emerging))
    return Findings(next(joined), next(joined), scores, outputs)
