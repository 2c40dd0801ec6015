"""Tell the texts that answer from those that are blank or only stand in for an answer."""

import re
from collections.abc import Sequence

import numpy as np

from protolens_jax.tagger.tagger import shipped_tagger
from protolens_jax.text.markup import rendered, shows_nothing

_LONGEST_PLACEHOLDER = 60
"""A text that shows more characters than this is an answer."""
_SCORE = re.compile(r"[-+]?\d+(?:[.,]\d+)?|\*{1,5}")
"""So is a bare number or a row of stars, since either may be a score."""


def answered_rows(texts: Sequence[str]) -> np.ndarray:
    is_answered = np.ones(len(texts), bool)
    short = {}
    for row, text in enumerate(texts):
        if shows_nothing(text):
            is_answered[row] = False
            continue
        shown = " ".join(rendered(text).split())
        if len(shown) <= _LONGEST_PLACEHOLDER and not _SCORE.fullmatch(shown):
            short[row] = shown
    is_answered[list(short)] = ~shipped_tagger().are_placeholders(list(short.values()))
    return np.flatnonzero(is_answered)
