"""Find the tokens of many plain words with array operations. A property test holds them equal to `token_keys`."""

from typing import NamedTuple

import numpy as np

from .ragged import spread
from .stretches import distinct, loaded

_LONGEST = 18
"""A plain word has at most this many characters, so it meets none of the limits on a token's length."""
_SPACE, _APOSTROPHE, _AMPERSAND, _LAST_VISIBLE = b" '&~"


class PlainTokens(NamedTuple):
    """Many words' tokens, end to end, as places among the distinct `keys`. They hold only where a word `is_plain`."""

    keys: list[str]
    tokens: np.ndarray
    counts: np.ndarray
    is_plain: np.ndarray


def _characters(text: str, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Lay the words end to end as bytes, each with a space after it. All but ASCII becomes an invisible character."""
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    characters = np.minimum(points.take(spread(starts, sizes + 1), mode="clip"), _LAST_VISIBLE + 1).astype(np.uint8)
    characters[np.cumsum(sizes + 1) - 1] = _SPACE
    return characters


def plain_tokens(text: str, starts: np.ndarray, ends: np.ndarray) -> PlainTokens:
    """Tokenise the words at these offsets. A plain one is short and in ASCII, with no entity and no number like 3.5."""
    sizes = ends - starts
    own = _characters(text, starts, sizes)
    word_edges = np.append(0, np.cumsum(sizes + 1))

    # Each word ends in a space, so rolling brings nothing but a space from one word into the next.
    is_digit = own - ord("0") < 10
    is_letter = ((own | 32) - ord("a") < 26) | is_digit
    is_inner = (own == _APOSTROPHE) & np.roll(is_letter, 1) & np.roll(is_letter, -1)
    is_core = is_letter | is_inner
    is_mark = ~is_core & (own != _SPACE)

    is_odd = (own < _SPACE) | (own > _LAST_VISIBLE) | (own == _AMPERSAND)
    is_odd |= is_mark & np.roll(is_digit, 1) & np.roll(is_digit, -1)
    with_apostrophe = np.searchsorted(word_edges, np.flatnonzero(is_inner), "right") - 1
    is_plain = (sizes <= _LONGEST) & (np.bincount(with_apostrophe, minlength=len(sizes)) < 2)
    is_plain[np.searchsorted(word_edges, np.flatnonzero(is_odd), "right") - 1] = False

    # A repeated mark counts once.
    is_first_mark = is_mark & (own != np.roll(own, 1))
    firsts = np.flatnonzero(is_first_mark | (is_core & ~np.roll(is_core, 1)))
    stops = np.flatnonzero(is_first_mark | (is_core & ~np.roll(is_core, -1))) + 1
    counts = np.diff(np.searchsorted(firsts, word_edges))

    lowered = own.tobytes().lower()
    examples, kinds = distinct(*loaded(np.frombuffer(lowered, np.uint8), firsts, stops - firsts))
    spans = map(slice, firsts[examples].tolist(), stops[examples].tolist())
    return PlainTokens(list(map(lowered.decode().__getitem__, spans)), kinds, counts, is_plain)
