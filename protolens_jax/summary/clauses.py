"""What the topic reader makes of a summary's clauses, once each has the clause before it in view."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.reader.tokens import MOST_WORDS
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.summary.labelling import LabelledClauses
from protolens_jax.summary.terms import placed_words
from protolens_jax.text.markup import rendered
from protolens_jax.topics.heads import Reach, Role
from protolens_jax.topics.reader import Topics, shipped_topic_reader, split_words

NONE = -1
"""This stands for no clause, subject or key point."""
_TOPIC_SHARE = 0.25
"""A clause's vector has this share of its topic words', and the rest of the whole clause's."""
_ANTECEDENT_WEIGHT = 0.8
"""An opinion of something that was named before gets this much of that topic."""


class Word(NamedTuple):
    """A word in lower case, and the probability of each `Role`."""

    spelling: str
    roles: Sequence[float]


_UNREAD = (1.0, 0.0, 0.0, 0.0)
"""The roles of a word that lies beyond those that the topic reader reads."""


class Clauses(NamedTuple):
    """Clauses in the order of their texts.

    Attributes:
        labelled: Their places and labels.
        strings: What each shows, with no markup.
        topics: What the topic reader made of each.
        antecedents: For an opinion such as "It was cold.", the clause that names what it judges. Otherwise `NONE`.
        is_particular: Whether each is about something in particular, by its own words or by its antecedent's.
    """

    labelled: LabelledClauses
    strings: list[str]
    topics: Topics
    antecedents: np.ndarray
    is_particular: np.ndarray

    @property
    def is_verdict(self) -> np.ndarray:
        """Whether each judges the whole, and gives no reason."""
        return np.asarray(~self.is_particular & (self.topics.reaches.argmax(axis=1) != Reach.EMPTY))

    @property
    def starts(self) -> np.ndarray:
        """Where each starts in its text, if it is quoted with its antecedent."""
        firsts = np.where(self.antecedents == NONE, np.arange(len(self.strings)), self.antecedents)
        return np.asarray(self.labelled.offsets[firsts, 0])

    def words(self, clause: int) -> list[Word]:
        pieces = split_words(self.strings[clause])
        roles = self.topics.roles[clause, : len(pieces)].tolist()
        return [Word(word, roles[at] if at < MOST_WORDS else _UNREAD) for word, at in placed_words(pieces)]

    def point_vectors(self, places: np.ndarray) -> np.ndarray:
        """Give these clauses' vectors, each with the topic of any antecedent."""
        vectors = clause_vectors(self.topics.take(places))
        antecedents = self.antecedents[places]
        refers = antecedents != NONE
        vectors[refers] += _ANTECEDENT_WEIGHT * self.topics.topics[antecedents[refers]]
        return normalised(vectors)


def clause_vectors(topics: Topics) -> np.ndarray:
    """Give unit vectors that are close where two clauses have one subject, and closer where they make one point."""
    meanings = topics.meanings.astype(np.float32)
    return normalised((1 - _TOPIC_SHARE) * meanings + _TOPIC_SHARE * topics.topics.astype(np.float32))


class ClauseReader:
    """Reads topics with the topic reader. It knows English alone, so in other texts nothing has a topic."""

    def __init__(self, *, is_english: bool) -> None:
        self.is_english = is_english

    def topics(self, strings: Sequence[str], *, progress: bool = False) -> Topics:
        if self.is_english:
            return shipped_topic_reader().read(strings, cache_folder(), progress=progress)
        vectors = np.zeros((len(strings), 1), np.float16)
        reaches = np.eye(len(Reach), dtype=np.float16)[[Reach.EMPTY] * len(strings)]
        return Topics(vectors, vectors, reaches, np.zeros((len(strings), MOST_WORDS, len(Role)), np.float16))

    def likeness(self, word: str, other: str) -> float:
        return shipped_topic_reader().likeness(word, other) if self.is_english else 1.0

    def read(self, texts: Sequence[str], labelled: LabelledClauses, *, progress: bool = False) -> Clauses:
        strings = _clause_strings(texts, labelled)
        topics = self.topics(strings, progress=progress)
        antecedents, is_particular = find_antecedents(topics, labelled.texts)
        return Clauses(labelled, strings, topics, antecedents, is_particular)


def _clause_strings(texts: Sequence[str], labelled: LabelledClauses) -> list[str]:
    strings = []
    placed = zip(labelled.texts.tolist(), labelled.offsets.tolist(), strict=True)
    for row, own in itertools.groupby(placed, key=lambda clause: clause[0]):
        shown = rendered(texts[row])
        strings += [shown[start:end] for _, (start, end) in own]
    return strings


def find_antecedents(topics: Topics, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each clause's antecedent, and say whether it is particular. `rows` has the text that each is in.

    A clause that refers back to nothing is particular if it has a topic word of its own, as "It is too loud." has.
    """
    reaches = topics.reaches.astype(np.float32)
    names_a_thing = reaches[:, [Reach.HEADLINE, Reach.JUDGEMENT, Reach.DETAIL]].sum(axis=1) > 0.5
    refers_to_nothing = reaches[:, [Reach.VERDICT, Reach.EMPTY]].max(axis=1)
    refers_back = ~names_a_thing & (reaches[:, Reach.BACK] >= refers_to_nothing)
    antecedents = np.full(len(rows), NONE)
    for clause in np.flatnonzero(refers_back[1:] & (np.diff(rows) == 0)) + 1:
        antecedents[clause] = clause - 1 if names_a_thing[clause - 1] else antecedents[clause - 1]
    has_a_topic = (topics.roles[..., Role.TOPIC] > 0.5).any(axis=1)
    return antecedents, names_a_thing | (antecedents != NONE) | (refers_back & has_a_topic)
