"""From the encoder's states to each word's role and each clause's reach. Arrays go in, and arrays come out."""

import enum
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from protolens_jax.runtime.arithmetic import dense, normalised
from protolens_jax.runtime.tensors import Params


class Role(enum.IntEnum):
    """What a word does in its clause."""

    OTHER = 0
    TOPIC = 1
    """It names the thing that is judged, or what is right or wrong with it."""
    ASIDE = 2
    """It only says which or where, as "hotel" does in "the hotel staff"."""
    IDIOM = 3
    """It is part of a set phrase, and lacks its usual meaning."""


class Reach(enum.IntEnum):
    """What a clause speaks of."""

    HEADLINE = 0
    """It says what is right or wrong with something in particular, and can stand alone."""
    JUDGEMENT = 1
    """It can stand alone too, but only says that the thing is good or bad."""
    DETAIL = 2
    """It is about something in particular, but needs its text around it."""
    BACK = 3
    """It judges a thing that was named before it, as "It was cold." does."""
    VERDICT = 4
    """It judges the whole, and gives no reason."""
    EMPTY = 5
    """It says nothing that could be counted, as a greeting or a redaction does."""


class Encoded(NamedTuple):
    """Some clauses, as the encoder gives them. Each has at least one word.

    Attributes:
        clauses: The mean state of each one's tokens, [clauses, D].
        states: That of each word's tokens, with all the clauses' words end to end, [words, D].
        embeddings: The same before the first layer, where a word has no context.
        edges: Each clause's first word, and then the number of words.
    """

    clauses: np.ndarray
    states: np.ndarray
    embeddings: np.ndarray
    edges: np.ndarray


def sum_runs(vectors: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add up the weighted `vectors` from each edge to the next. `np.add.reduceat` takes six times as long."""
    runs = sparse.csr_array((weights, np.arange(len(vectors)), edges), (len(edges) - 1, len(vectors)))
    return np.asarray(runs @ vectors)


def classify(features: np.ndarray, head: Params) -> np.ndarray:
    """Give the probabilities of a perceptron with one hidden layer."""
    hidden = np.maximum(dense(features, head["hidden"]), 0)
    return np.asarray(softmax(dense(hidden, head["output"]), axis=1))


def word_features(encoded: Encoded) -> np.ndarray:
    """The last layer draws each word towards its clause, so the clause's mean is taken away again."""
    in_context = encoded.states - np.repeat(encoded.clauses, np.diff(encoded.edges), axis=0)
    return np.hstack([normalised(in_context), normalised(encoded.embeddings)])


def topic_vectors(encoded: Encoded, roles: np.ndarray) -> np.ndarray:
    """Average each clause's words, each by the probability that it is a topic, [clauses, D]."""
    weights = roles[:, Role.TOPIC] + 1e-3
    return normalised(sum_runs(encoded.states, encoded.edges, weights))


def clause_features(encoded: Encoded, roles: np.ndarray) -> np.ndarray:
    firsts = encoded.edges[:-1]
    is_a_topic = roles[:, Role.TOPIC]
    counts = [
        np.maximum.reduceat(is_a_topic, firsts),
        np.tanh(np.add.reduceat(is_a_topic, firsts) / 2),
        np.log(np.diff(encoded.edges), dtype=np.float32) / 3,
    ]
    openings = normalised(encoded.embeddings[firsts])
    wording = sum_runs(normalised(encoded.embeddings), encoded.edges, 1 - is_a_topic)
    return np.column_stack([normalised(encoded.clauses), openings / 2, normalised(wording), *counts])
