"""Sentences as the reader's tokens, each of which is known to belong to one word."""

import itertools
from collections.abc import Sequence

import numpy as np

from protolens_jax.runtime.tokenizer import Tokenizer, Tokens
from protolens_jax.text.clauses import Gaps, clause_cuts
from protolens_jax.text.cutter import spelled_out
from protolens_jax.text.memo import Memo
from protolens_jax.text.ragged import runs
from protolens_jax.text.words import Words

MOST_WORDS = 48
"""The reader takes in at most this many words at once."""
_MOST_PIECES = 10
"""A word gives at most this many tokens, so that a passage always fits the encoder's 512."""


def passage_edges(words: Words) -> np.ndarray:
    """Give the first word of each passage, and the end of the last.

    A passage is a sentence. One that is too long is cut where a reader would pause.
    """
    sizes = np.diff(words.sentences)
    is_long = sizes > MOST_WORDS
    places, _ = runs(words.sentences[:-1][is_long], sizes[is_long])
    edges = np.append(0, np.cumsum(sizes[is_long]))
    # A run may grow to twice the length asked for, to keep a negation with what it negates.
    cuts = clause_cuts(Gaps(words.traits[places], edges), edges, MOST_WORDS // 2, tight=False)
    return np.union1d(words.sentences, places[cuts[:-1]])


class WordTokenizer:
    """Tokenises word by word, and each distinct word only once."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._backend = tokenizer.backend
        self._opening, self._closing = self._backend.encode("").ids
        self._pieces = Memo(self._split)

    def _split(self, word: str) -> list[int]:
        # Some vocabularies spell a word together with the space before it.
        pieces = self._backend.encode(" " + spelled_out(word), add_special_tokens=False).ids
        return pieces[:_MOST_PIECES] or [self._backend.token_to_id(self._backend.model.unk_token)]

    def __call__(self, passages: Sequence[Sequence[str]]) -> tuple[Tokens, list[list[int]]]:
        """Give the passages' tokens, and how many each word has. A passage's first and last token are of no word."""
        ids = []
        sizes = []
        for words in passages:
            pieces = [self._pieces[word] for word in words]
            ids.append([self._opening, *itertools.chain.from_iterable(pieces), self._closing])
            sizes.append([len(own) for own in pieces])
        return Tokens.of(ids), sizes
