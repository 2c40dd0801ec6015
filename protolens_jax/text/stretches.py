"""Find the distinct stretches of a buffer with array operations, so that Python sees each only once."""

from collections.abc import Sequence

import numpy as np

from .ragged import spread

_STRETCH_BYTES = 16
"""Stretches are compared by this many bytes. A longer one is rare, and counts as unlike any other."""
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
_MOST_HASH_BITS = 17
"""A larger table would not stay in a core's own cache."""
_BETWEEN = 0xFF
"""This byte separates stretches, since UTF-8 never holds it."""
_PADDING = np.triu(np.full((_STRETCH_BYTES + 1, _STRETCH_BYTES), _BETWEEN, np.uint8)).view("<u8")
"""For each size, that byte in every place past a stretch's end."""
_FIRST_BYTES = ~_PADDING[:, 0]
_BEFORE_A_T = np.isin(np.arange(256), list(b"'\xe2"))
_MAY_HIDE_A_LETTER = np.isin(np.arange(256), [0x84, 0xC4, 0xC5, 0xF3, ord("&")])
"""Bytes of the characters that lower-case to ASCII, such as the Kelvin sign, and of an entity or its filling."""


def loaded(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give two 64-bit numbers for each stretch, which only equal stretches share. They are its bytes, padded."""
    padded = np.append(data, np.zeros(_STRETCH_BYTES, np.uint8))
    sixteens = np.ndarray(len(data) + 1, "V16", padded, strides=(1,))
    halves = sixteens[starts].view("<u8").reshape(-1, 2)
    halves |= _PADDING.take(sizes, 0, mode="clip")
    longer = np.flatnonzero(sizes > _STRETCH_BYTES)
    halves[longer, 0] = _PADDING[0, 0]
    halves[longer, 1] = longer
    low, high = halves.T.copy()
    return low, high


def _first_equals(low: np.ndarray, high: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Give each pair the place of one that stands for all its equals. Pairs that clash in the table try again."""
    bits = min(len(low).bit_length() + 1, _MOST_HASH_BITS)
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.intp)
    table[slots] = np.arange(len(low))
    same_as = table.take(slots)
    clashes = np.flatnonzero((low != low.take(same_as)) | (high != high.take(same_as)))
    if len(clashes):
        new_hashes = hashes[clashes] * _MIXERS[0]
        among_clashes = _first_equals(low[clashes], high[clashes], new_hashes)
        same_as[clashes] = clashes[among_clashes]
    return same_as


def distinct(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find equal pairs of numbers with a hash table. Give the place of one pair of each kind, and each pair's kind."""
    same_as = _first_equals(low, high, (low * _MIXERS[0] ^ high) * _MIXERS[1])
    firsts = np.flatnonzero(same_as == np.arange(len(low)))
    kinds = np.empty_like(same_as)
    kinds[firsts] = np.arange(len(firsts))
    return firsts, kinds.take(same_as)


def first_eight(words: Sequence[str]) -> np.ndarray:
    """Give the first eight bytes of each word as a number, sorted."""
    return np.sort(np.array([word.encode()[:8] for word in words], "S8").view("<u8"))


def _is_among(words: np.ndarray, listed: np.ndarray) -> np.ndarray:
    return listed.take(np.searchsorted(listed, words), mode="clip") == words


def generalised(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Replace digits by "0", and the letters of ordinary words by "x" or "X", so that fewer stretches need parsing.

    Words that are `listed`, single letters and "n't" stay as they are. The stretches come back end to end, each with
    a byte after it.
    """
    ends = np.cumsum(sizes + 1)
    own = data.take(spread(starts, sizes + 1), mode="clip")
    own[ends - 1] = _BETWEEN
    lowered = np.append(own | 32, np.zeros(8, np.uint8))
    is_letter = lowered - ord("a") < 26
    firsts, stops = np.flatnonzero(np.diff(is_letter, prepend=False)).reshape(-1, 2).T
    n_letters = stops - firsts

    eights = np.ndarray(len(own), "<u8", lowered, strides=(1,))
    words = eights[firsts] & _FIRST_BYTES.take(n_letters, mode="clip")
    stays = (n_letters == 1) | _is_among(words, listed)
    ends_in_n = _BEFORE_A_T[own[stops]] & (lowered[stops - 1] == ord("n"))
    rare = np.flatnonzero((own > 127) | (own == ord("&")))
    hiding = np.unique(np.searchsorted(ends, rare[_MAY_HIDE_A_LETTER[own[rare]]], "right"))

    is_digit = own - ord("0") < 10
    is_replaced = is_letter[: len(own)] | is_digit
    is_replaced[spread(firsts[stays], n_letters[stays])] = False
    is_replaced[stops[ends_in_n] - 1] = False
    is_replaced[spread(ends[hiding] - sizes[hiding] - 1, sizes[hiding])] = False
    own[is_digit & is_replaced] = ord("0")
    own ^= ((own ^ ord("X")) & 31) * (is_replaced & ~is_digit)  # The other three bits hold the letter's case.
    return own


def shapes_of(
    data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, listed: np.ndarray
) -> tuple[list[bytes], np.ndarray]:
    """Give the distinct `generalised` forms of these stretches, and the place of each stretch's among them."""
    shapes = generalised(data, starts, sizes, listed)
    stops = np.cumsum(sizes + 1) - 1
    firsts, kinds = distinct(*loaded(shapes, stops - sizes, sizes))
    spans = map(slice, (stops - sizes)[firsts].tolist(), stops[firsts].tolist())
    return list(map(shapes.tobytes().__getitem__, spans)), kinds
