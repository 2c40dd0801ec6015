"""The tables of subjects and of themes. A theme is a subject and a label."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from protolens_jax.runtime.training_words import TrainingVocabulary, words_of
from protolens_jax.summary.changes import Changes, find_changes
from protolens_jax.summary.counting import Mentions
from protolens_jax.summary.groups import Groups
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.subjects import GENERAL, Subjects
from protolens_jax.summary.terms import words_in

_TYPICAL_AMONG = 25
"""A theme's phrase is chosen among this many of its clearest clauses."""
_TIMES_AS_COMMON = 4
"""An emerging subject is this many times as common as it was."""
_FEWEST_EMERGING = 5
"""It is in at least this many texts."""


def _rose_sharply(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each subject became several times as common in some period, by more than chance would give."""
    found = find_changes(counts, sizes, in_order=True)
    rose = found.significant & (found.shares >= _TIMES_AS_COMMON * found.shares_before)
    return np.isin(np.arange(len(counts)), found.themes[rose])


class Themes:
    """Counts the texts that `mentions` give each of the `subjects` and `classes`, in each of the `groups`.

    Attributes:
        names: The subjects' names, and then the general one's.
        counts: The texts, [subjects + 1, classes + 1, groups]. The last label is that of clauses with no clear one.
        subject_counts: The same, whatever the label, [subjects + 1, groups].
        order: The subjects, with the commonest first.
    """

    def __init__(
        self, subjects: Subjects, classes: Sequence[Any], mentions: Mentions, groups: Groups, masked: MaskedTexts
    ) -> None:
        self._subjects = subjects
        self._classes = classes
        self._groups = groups
        self._sizes = np.bincount(groups.numbers)
        self._masked = masked
        self.mentions = mentions
        self.names = [*subjects.names, GENERAL]

        rows, items, labels, *_ = mentions
        self.counts = np.zeros((len(self.names), len(classes) + 1, len(self._sizes)), np.int64)
        np.add.at(self.counts, (items, labels, groups.numbers[rows]), 1)
        first = np.diff([rows, items], prepend=-1).any(axis=0)
        self.subject_counts = np.zeros((len(self.names), len(self._sizes)), np.int64)
        np.add.at(self.subject_counts, (items[first], groups.numbers[rows[first]]), 1)
        self.order = np.argsort(-self.subject_counts[:-1].sum(axis=1), kind="stable")

        self._by_subject = np.lexsort((-mentions.strengths, items))
        self._edges = np.searchsorted(items[self._by_subject], np.arange(len(self.names) + 1))
        self._phrases = np.full(self.counts.shape[:2], None, object)
        for subject, label in np.argwhere(self.counts[:, :-1].any(axis=2)).tolist():
            self._phrases[subject, label] = self._typical(subject, label)

    def _typical(self, subject: int, label: int | None = None, group: int | None = None) -> str:
        """Of the clearest clauses, the one that shares most of its words with the others."""
        own = self._by_subject[self._edges[subject] : self._edges[subject + 1]]
        if label is not None:
            own = own[self.mentions.labels[own] == label]
        if group is not None:
            own = own[self._groups.numbers[self.mentions.rows[own]] == group]
        clearest = self.mentions.take(own[:_TYPICAL_AMONG])
        clauses = self._masked.parts(clearest.rows.tolist(), clearest.starts.tolist(), clearest.ends.tolist())
        words = [set(words_in(clause)) for clause in clauses]
        uses = collections.Counter(word for some in words for word in some)
        uses_by_others = np.array([sum(uses[word] - 1 for word in some) for some in words])
        sizes = np.array([len(some) for some in words])
        return clauses[np.argmax(uses_by_others / (sizes + 3))] if clauses else ""

    def subject_table(self) -> pd.DataFrame:
        table = self._subjects.as_table()
        texts = self.subject_counts[:-1].sum(axis=1)
        columns = {"subject": table.subject, "words": table.words, "texts": texts, "share": texts / self._sizes.sum()}
        for label, counts in zip(self._classes, self.counts[:-1].sum(axis=2).T, strict=False):
            columns[f"{label} (label)" if label in (*columns, "examples") else label] = counts
        return pd.DataFrame(columns | {"examples": table.examples}).iloc[self.order].reset_index(drop=True)

    def naming_columns(self, subjects: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        """The columns that say which theme each row is of. A row with no clear label has none."""
        themes = subjects * len(self._classes) + labels
        return {
            "theme": pd.Series(themes, dtype="Int64").where(labels < len(self._classes)).array,
            "subject": np.array(self.names, object)[subjects],
            "phrase": self._phrases[subjects, labels],
            "label": np.array([*self._classes, None], object)[labels],
        }

    def theme_tables(self, impacts: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the table for all groups together, and that for each."""
        order = np.append(self.order, len(self.order))
        counts = self.counts[:, :-1]
        places, labels = np.nonzero(counts[order].any(axis=2) | impacts[order].any(axis=2))
        subjects = order[places]
        named = self.naming_columns(subjects, labels)
        named["phrase"] = [phrase or "" for phrase in named["phrase"]]
        counts = counts[subjects, labels]
        impacts = impacts[subjects, labels]

        def table(texts: np.ndarray, totals: np.ndarray, size: int) -> pd.DataFrame:
            figures = {"texts": texts, "share": texts / size, "impact": totals / size}
            return pd.DataFrame(named | figures).astype({"theme": int}).infer_objects()

        overall = table(counts.sum(axis=1), impacts.sum(axis=1), self._sizes.sum())
        each = [
            table(counts[:, at], impacts[:, at], self._sizes[at]).assign(group=name)
            for at, name in enumerate(self._groups.names)
        ]
        return overall, pd.concat(each, ignore_index=True) if each else overall

    def counts_to_compare(self) -> np.ndarray:
        """Give the texts of each theme that has a subject, in the order of the themes' numbers, [themes, groups]."""
        return self.counts[:-1, :-1].reshape(-1, len(self._sizes))

    def change_table(self, found: Changes) -> pd.DataFrame:
        subjects, labels = np.divmod(found.themes, len(self._classes))
        mostly = self._phrases[subjects, labels]
        for at in np.flatnonzero(found.significant):
            mostly[at] = self._typical(subjects[at], labels[at], found.groups[at]) or mostly[at]
        columns = {
            "group": [self._groups.names[at] for at in found.groups],
            "share": found.shares,
            "share_before": found.shares_before,
            "significant": found.significant,
            "mostly": mostly,
        }
        return pd.DataFrame(self.naming_columns(subjects, labels) | columns).astype({"theme": int}).infer_objects()

    def _new_since_training(self, vocabulary: TrainingVocabulary, sample: Sequence[str]) -> np.ndarray:
        """A model keeps only the counts of its training texts' words, so the `sample` is counted by words too."""
        _, n_rows = vocabulary.texts_with([])
        of_texts = [words_of(text) for text in sample]
        counts = []
        for name, listed in self._subjects.words.items():
            terms = [term for term in map(words_of, [*name.split(","), *listed]) if term]
            # A run of words was in no more training texts than its rarest word was.
            before = 0
            for term in set(map(frozenset, terms)):
                of_each_word, _ = vocabulary.texts_with(sorted(term))
                before += of_each_word.min()
            now = sum(any(term <= words for term in terms) for words in of_texts)
            counts.append([min(before, n_rows), now])
        return _rose_sharply(np.array(counts).reshape(-1, 2), np.array([n_rows, len(sample)]))

    def emerging_table(
        self, n_compared: int, vocabulary: TrainingVocabulary | None, sample: Sequence[str]
    ) -> pd.DataFrame:
        """Find the subjects that are new. `vocabulary` has the words of the model's training texts."""
        texts = self.subject_counts[:-1].sum(axis=1)
        n_texts = self._sizes.sum()
        new = np.zeros(len(texts), bool)
        if self._groups.in_order:
            new |= _rose_sharply(self.subject_counts[:-1, :n_compared], self._sizes[:n_compared])
        if vocabulary is not None and vocabulary.usual is not None:
            new |= self._new_since_training(vocabulary, sample)
        chosen = self.order[(new & (texts >= _FEWEST_EMERGING))[self.order]]
        named = {"subject": [self.names[at] for at in chosen], "phrase": list(map(self._typical, chosen))}
        return pd.DataFrame(named | {"texts": texts[chosen], "share": texts[chosen] / n_texts})
