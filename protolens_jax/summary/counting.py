"""Count the themes of many texts, and test which counts differ between groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import false_discovery_control, hypergeom
from tqdm import tqdm

from protolens_jax.summary.labelling import LabelledClauses, Labeller
from protolens_jax.summary.subjects import Subjects
from protolens_jax.text.ragged import chunks, lengths, runs

# One pass over the texts. It keeps each text's clearest clause for each theme, and adds up the impacts.

_CHUNK_TEXTS = 4096
"""This many texts are read together, so that memory does not grow with the rows."""
_CHUNK_CHARACTERS = 1_000_000
"""A chunk has at most this much text."""


class Mentions(NamedTuple):
    """One entry for each text and each subject and label that it raises, with its clearest clause.

    The subject after the last is the general one, and the label after the last is that of a clause with no clear one.
    """

    rows: np.ndarray
    subjects: np.ndarray
    labels: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    strengths: np.ndarray

    def take(self, places: np.ndarray) -> "Mentions":
        return Mentions(*(column[places] for column in self))

    def clearest(self) -> "Mentions":
        ordered = self.take(np.lexsort((-self.strengths, self.labels, self.subjects, self.rows)))
        return ordered.take(np.flatnonzero(np.diff(np.array(ordered[:3]), prepend=-1).any(axis=0)))


class Findings(NamedTuple):
    """What one pass found. `impacts`, [subjects + 1, classes, groups], and `scores`, [classes], are sums over the
    texts. `replies` counts those that end in a business's reply.
    """

    mentions: Mentions
    impacts: np.ndarray
    scores: np.ndarray
    replies: int


class _Named(NamedTuple):
    """The `subjects` of all clauses, end to end, and the `counts` of each clause's. Every clause has at least one."""

    subjects: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, subjects: Subjects, texts: Sequence[str], found: LabelledClauses) -> "_Named":
        clauses = zip(found.texts.tolist(), found.offsets.tolist(), strict=True)
        general = {len(subjects.names)}
        named = [subjects.named_in(texts[row][start:end]) or general for row, (start, end) in clauses]
        return cls(np.array([subject for own in named for subject in own], np.int32), lengths(named))

    def spread(self, clauses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each subject of each of these clauses: that subject, and the clause's place among them."""
        entries, places = runs((np.cumsum(self.counts) - self.counts)[clauses], self.counts[clauses])
        return self.subjects[entries], places


def read_all(
    labeller: Labeller, texts: Sequence[str], subjects: Subjects, groups: np.ndarray, *, progress: bool
) -> Findings:
    """Read the texts once. Keep each text's clearest clause for each theme, and add up the impacts.

    `groups` has the number of each text's group. A clause that names several subjects shares its impact evenly.
    """
    general = len(subjects.names)
    impacts = np.zeros((general + 1, len(labeller.classes), groups.max() + 1))
    scores = np.zeros(len(labeller.classes))
    mentions = []
    replies = 0
    first = 0
    with tqdm(desc="Reading", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
        for chunk in chunks(texts, _CHUNK_TEXTS, min(labeller.chunk_characters, _CHUNK_CHARACTERS), len):
            found = labeller.label(chunk)
            named = _Named.of(subjects, chunk, found)
            rows = first + found.texts

            clauses, labels, amounts = found.impacts
            own, at = named.spread(clauses)
            np.add.at(impacts, (own, labels[at], groups[rows[clauses[at]]]), (amounts / named.counts[clauses])[at])
            scores += found.scores
            replies += found.replies

            clauses, labels, strengths = found.labels
            own, at = named.spread(clauses)
            columns = (x.astype(np.int32) for x in (rows[clauses[at]], own, labels[at], *found.offsets[clauses[at]].T))
            raised = Mentions._make([*columns, strengths[at].astype(np.float32)])
            mentions.append(raised.take((raised.subjects < general) | (raised.labels != labeller.unclear)).clearest())
            first += len(chunk)
            bar.update(len(chunk))
    return Findings(Mentions(*map(np.concatenate, zip(*mentions, strict=True))), impacts, scores, replies)


# Which themes have a share in one group that chance would not give.

FALSE_DISCOVERY_RATE = 0.05
"""Of the changes that are called significant, about this share may be chance."""


class Changes(NamedTuple):
    """One entry for each theme and each group that has others to compare with.

    Significant rises come first, and otherwise those that are least likely by chance.
    """

    themes: np.ndarray
    groups: np.ndarray
    shares: np.ndarray
    shares_before: np.ndarray
    significant: np.ndarray


def changes_of(counts: np.ndarray, sizes: np.ndarray, *, in_order: bool) -> Changes:
    """Test which themes have a share in one group that chance would not give. `counts` are of texts, [themes, groups].

    A period is compared with all before it, the second of two groups with the first, and any other with the rest.
    The test is Fisher's, two-sided, and Benjamini and Hochberg's procedure bounds the rate of false discoveries.
    """
    first = int(in_order or len(sizes) <= 2)
    if first:
        others, their_sizes = np.cumsum(counts, axis=1) - counts, np.cumsum(sizes) - sizes
    else:
        others, their_sizes = counts.sum(axis=1, keepdims=True) - counts, sizes.sum() - sizes
    themes, groups = np.nonzero((counts + others > 0) & (np.arange(len(sizes)) >= first))
    own, rest, size, their_size = counts[themes, groups], others[themes, groups], sizes[groups], their_sizes[groups]
    chance = hypergeom(size + their_size, own + rest, size)
    p = np.minimum(2 * np.minimum(chance.cdf(own), chance.sf(own - 1)), 1.0) if len(own) else np.empty(0)
    significant = false_discovery_control(p) <= FALSE_DISCOVERY_RATE if len(p) else np.empty(0, bool)
    shares, before = own / size, rest / their_size
    order = np.lexsort((-np.abs(shares - before), p, ~(significant & (shares > before))))
    return Changes(*(x[order] for x in (themes, groups, shares, before, np.atleast_1d(significant))))
