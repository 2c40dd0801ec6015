"""From each word's logits to clauses with one kind each. Arrays go in, and arrays come out."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from protolens_jax.reader.kinds import MOODS, Kind

CHANGE = len(Kind)
"""After a word's logit for each kind comes one for whether a clause of another kind starts with it."""
OUTPUTS = CHANGE + 1
_CHANGE_FROM = -2.0
"""A clause starts where that logit peaks above this. A needless cut does less harm than two opinions read as one."""
_GAINS = np.array([[1.5, 0, -1], [0, 1, 0], [-1.5, 0, 1]])
"""What it is worth to say each of `MOODS`, by row, when the truth is each, by column.

A complaint matters half as much again as praise. To say the opposite loses as much as to say the truth gains, so a
clause that may be either leans towards neutral.
"""
_REPLY_PRIOR = 3.0
"""This is added to a sentence's log-odds of being from a reply, since replies are rare in training."""
_SUREST = (-4.0, 6.0)
"""Those log-odds are held within these bounds, so that one signature or stray sentence cannot hide a reply."""
_REPLY_COST = 4.5
"""A text ends in a reply if the log-odds of its last sentences add up to more than this."""


class Clauses(NamedTuple):
    """Runs of words, with the kind of each and its probability."""

    firsts: np.ndarray
    stops: np.ndarray
    kinds: np.ndarray
    probabilities: np.ndarray


def _means(logits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Average the words' logits from each of `edges` to the next."""
    return np.asarray(np.add.reduceat(logits, edges[:-1]) / np.diff(edges)[:, None])


def choose_kinds(probabilities: np.ndarray) -> np.ndarray:
    """Take each clause's likeliest kind. If that is a mood, take the mood with the greatest expected gain."""
    likeliest = probabilities.argmax(axis=1)
    expected_gains = probabilities[:, list(MOODS)] @ _GAINS.T
    best_moods = np.array(MOODS)[expected_gains.argmax(axis=1)]
    return np.where(np.isin(likeliest, MOODS), best_moods, likeliest)


def decode_clauses(logits: np.ndarray, passages: np.ndarray) -> Clauses:
    """Divide each passage where it changes kind, and give each part the kind of its words' mean logits.

    Only the end of a text can be a reply, so `find_replies` decides that, and no clause gets that kind here.
    """
    change = np.pad(logits[:, CHANGE] - _CHANGE_FROM, 1)
    change[passages + 1] = 0  # A passage's first word starts a clause anyway, and its logit was never trained.
    is_a_peak = (change[1:-1] >= change[:-2]) & (change[1:-1] > change[2:])
    edges = np.union1d(passages, np.flatnonzero(is_a_peak & (change[1:-1] > 0)))
    probabilities = softmax(_means(logits[:, : Kind.REPLY], edges), axis=1)
    kinds = choose_kinds(probabilities)
    return Clauses(edges[:-1], edges[1:], kinds, probabilities[np.arange(len(kinds)), kinds])


def mood_probabilities(logits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Judge the words from each of `edges` to the next as a whole, by the three moods alone."""
    return np.asarray(softmax(_means(logits[:, list(MOODS)], edges), axis=1))


def find_replies(logits: np.ndarray, sentences: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Give the word at which each text's reply starts, or else the text's end.

    A reply is the run of last sentences whose log-odds have the greatest sum. It follows at least one other sentence.
    `sentences` and `texts` have each one's first word, and end with the number of words.
    """
    means = _means(logits, sentences)
    log_odds = means[:, Kind.REPLY] - logsumexp(means[:, : Kind.REPLY], axis=1)
    log_odds = (log_odds + _REPLY_PRIOR).clip(*_SUREST)
    first_sentences = np.searchsorted(sentences, texts)
    replies = texts[1:].copy()
    for text in np.flatnonzero(np.diff(first_sentences) > 1).tolist():
        first, stop = first_sentences[text : text + 2]
        sums_from_the_end = np.cumsum(log_odds[first + 1 : stop][::-1])
        if sums_from_the_end.max() > _REPLY_COST:
            replies[text] = sentences[stop - 1 - sums_from_the_end.argmax()]
    return replies
