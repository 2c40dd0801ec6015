"""Count the texts that raise each theme and each key point, and add up the impacts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from protolens_jax.summary.clauses import ClauseReader, Clauses
from protolens_jax.summary.key_points import KeyPoints
from protolens_jax.summary.labelling import LabelledClauses, Labeller, join_parts
from protolens_jax.summary.subject_matching import SubjectMatcher
from protolens_jax.summary.subjects import Subjects
from protolens_jax.text.ragged import lengths, runs

_CHUNK_CLAUSES = 16_000
"""About this many clauses are counted together, so that memory for their vectors does not grow with the rows."""


class Mentions(NamedTuple):
    """Clauses that raise themes, or key points, with the `strengths` with which they do.

    `items` are the numbers of the subjects or of the key points. The subject after the last is the general one, and
    the label after the last is that of a clause with no clear one.
    """

    rows: np.ndarray
    items: np.ndarray
    labels: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    strengths: np.ndarray

    @classmethod
    def of(cls, *columns: np.ndarray) -> "Mentions":
        *whole_numbers, last = columns
        narrowed = [column.astype(np.int32) for column in whole_numbers]
        return cls._make([*narrowed, last.astype(np.float32)])

    def take(self, places: np.ndarray) -> "Mentions":
        return Mentions(*(column[places] for column in self))

    def count_by_group(self, n_items: int, groups: np.ndarray) -> np.ndarray:
        """Count each item's mentions, [items, groups]. `groups` has the number of each text's group."""
        counts = np.zeros((n_items, groups.max() + 1), np.int64)
        np.add.at(counts, (self.items, groups[self.rows]), 1)
        return counts

    def clearest(self) -> "Mentions":
        """Keep one clause for each text, item and label."""
        ordered = self.take(np.lexsort((-self.strengths, self.labels, self.items, self.rows)))
        differs_from_the_last = np.diff(np.array(ordered[:3]), prepend=-1).any(axis=0)
        return ordered.take(np.flatnonzero(differs_from_the_last))


class Findings(NamedTuple):
    """What the texts raise.

    Attributes:
        themes: Each text's clearest clause for each subject and label.
        points: The same for each key point.
        impacts: Their sums over the texts, [subjects + 1, classes, groups].
        point_subjects: How many clauses of each key point have each subject, [key points, subjects + 1].
    """

    themes: Mentions
    points: Mentions
    impacts: np.ndarray
    point_subjects: np.ndarray


class _Named(NamedTuple):
    """The `subjects` of all clauses, end to end, and the `counts` of each clause's. Every clause has at least one."""

    subjects: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, found: Sequence[set[int]], general: int) -> "_Named":
        named = [sorted(own) or [general] for own in found]
        return cls(np.array([subject for own in named for subject in own], np.int32), lengths(named))

    def spread(self, clauses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each subject of each of these clauses: that subject, and the clause's place among them."""
        entries, places = runs((np.cumsum(self.counts) - self.counts)[clauses], self.counts[clauses])
        return self.subjects[entries], places


def _add_impacts(impacts: np.ndarray, labelled: LabelledClauses, named: _Named, groups: np.ndarray) -> None:
    """A clause that has several subjects shares its impact evenly."""
    clauses, labels, amounts = labelled.impacts
    subjects, at = named.spread(clauses)
    shares = amounts / named.counts[clauses]
    np.add.at(impacts, (subjects, labels[at], groups[labelled.texts[clauses[at]]]), shares[at])


def _theme_mentions(labelled: LabelledClauses, named: _Named) -> Mentions:
    clauses, labels, strengths = labelled.labels
    subjects, at = named.spread(clauses)
    starts, ends = labelled.offsets[clauses[at]].T
    return Mentions.of(labelled.texts[clauses[at]], subjects, labels[at], starts, ends, strengths[at])


def _point_mentions(clauses: Clauses, key_points: KeyPoints, named: _Named, point_subjects: np.ndarray) -> Mentions:
    matched, points, closeness = key_points.match(clauses)
    subjects, at = named.spread(matched)
    np.add.at(point_subjects, (points[at], subjects), 1)
    rows = clauses.labelled.texts[matched]
    ends = clauses.labelled.offsets[matched, 1]
    return Mentions.of(rows, points, key_points.labels[points], clauses.starts[matched], ends, closeness)


def _chunks_of_rows(labelled: LabelledClauses, n_texts: int) -> list[np.ndarray]:
    cuts = np.unique(labelled.texts[_CHUNK_CLAUSES::_CHUNK_CLAUSES])
    return np.split(np.arange(n_texts), cuts[cuts > 0])


class MentionCounter(NamedTuple):
    """Counts texts by these `subjects` and `key_points`."""

    labeller: Labeller
    reader: ClauseReader
    subjects: Subjects
    key_points: KeyPoints

    def count_all(
        self, texts: Sequence[str], labelled: LabelledClauses, groups: np.ndarray, *, progress: bool
    ) -> Findings:
        """`groups` has the number of each text's group."""
        general = len(self.subjects.names)
        matcher = SubjectMatcher(self.subjects, self.reader)
        impacts = np.zeros((general + 1, len(self.labeller.classes), groups.max() + 1))
        point_subjects = np.zeros((len(self.key_points.names), general + 1), np.int32)
        themes = []
        points = []
        with tqdm(desc="Counting", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
            for rows in _chunks_of_rows(labelled, len(texts)):
                clauses = self.reader.read(texts, labelled.of_texts(rows))
                named = _Named.of(matcher.match(clauses), general)
                _add_impacts(impacts, clauses.labelled, named, groups)
                raised = _theme_mentions(clauses.labelled, named)
                says_something = (raised.items < general) | (raised.labels != self.labeller.unclear)
                themes.append(raised.take(says_something).clearest())
                points.append(_point_mentions(clauses, self.key_points, named, point_subjects).clearest())
                bar.update(len(rows))
        return Findings(join_parts(themes), join_parts(points), impacts, point_subjects)
