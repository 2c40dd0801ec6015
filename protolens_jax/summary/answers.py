"""Tell the texts that answer from those that are blank or only stand in for an answer."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.reader import shipped_reader
from protolens_jax.tagger.tagger import shipped_tagger
from protolens_jax.text.markup import rendered, shows_nothing

_LONGEST_PLACEHOLDER = 60
"""A text that shows more characters than this is an answer."""
_SCORE = re.compile(r"[-+]?\d+(?:[.,]\d+)?|\*{1,5}")
"""So is a bare number or a row of stars, since either may be a score."""
_SURELY_AN_OPINION = 0.8


def _have_an_opinion(texts: Sequence[str]) -> np.ndarray:
    reading = shipped_reader().read(texts, cache_folder())
    is_an_opinion = np.isin(reading.kinds, [Kind.NEGATIVE, Kind.POSITIVE, Kind.REQUEST])
    is_sure = reading.probabilities >= _SURELY_AN_OPINION
    return np.isin(np.arange(len(texts)), reading.texts[is_an_opinion & is_sure])


def answered_rows(texts: Sequence[str], *, ask_the_reader: bool = False) -> np.ndarray:
    """The tagger finds the placeholders. The opinion reader, which is larger, may overrule it."""
    is_answered = np.ones(len(texts), bool)
    short = {}
    for row, text in enumerate(texts):
        if shows_nothing(text):
            is_answered[row] = False
            continue
        shown = " ".join(rendered(text).split())
        if len(shown) <= _LONGEST_PLACEHOLDER and not _SCORE.fullmatch(shown):
            short[row] = shown
    are_placeholders = shipped_tagger().are_placeholders(list(short.values()))
    doubted = list(itertools.compress(short, are_placeholders))
    is_answered[doubted] = False
    if doubted and ask_the_reader:
        is_answered[doubted] = _have_an_opinion([short[row] for row in doubted])
    return np.flatnonzero(is_answered)
