"""Find the distinct stretches of a buffer with array operations, so that Python sees each only once."""

from collections.abc import Sequence

import numpy as np

from .ragged import runs

WIDTH = 16
"""Bytes. A longer stretch is rare, and counts as one of a kind."""
_KEPT = np.array([[(1 << 8 * min(max(size - skip, 0), 8)) - 1 for size in range(WIDTH + 1)] for skip in (0, 8)], "<u8")
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
_BETWEEN = 0xFF
"""UTF-8 never holds it."""
_BEFORE_A_T = np.isin(np.arange(256), list(b"'&\xe2"))
_MAY_HIDE_A_LETTER = np.isin(np.arange(256), [0x84, 0xC4, 0xC5, 0xF3])
"""Bytes of the characters that lower-case to ASCII, such as the Kelvin sign, and of the filling after an entity."""


def loaded(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[2, N]: the first `WIDTH` bytes of each stretch as two numbers, with zeros past its end."""
    padded = np.append(data, np.zeros(WIDTH, np.uint8))
    eights, sizes = np.ndarray(len(data) + 9, "<u8", padded, strides=(1,)), np.minimum(sizes, WIDTH)
    return np.stack([eights[starts + 8 * half] & _KEPT[half].take(sizes) for half in (0, 1)])


def distinct(halves: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of one stretch of each kind, and each stretch's kind. It is a hash table, filled in rounds."""
    same_as, left, (low, high) = np.arange(len(sizes)), np.flatnonzero(sizes <= WIDTH), halves
    hashes = (low * _MIXERS[0] ^ high) * _MIXERS[1]
    while len(left):
        bits = min(len(left).bit_length() + 1, 18)
        table, slots = np.empty(1 << bits, np.intp), (hashes[left] >> np.uint64(64 - bits)).view(np.int64)
        table[slots] = left
        same_as[left] = others = table.take(slots)
        left = left[(low[left] != low[others]) | (high[left] != high[others]) | (sizes[left] != sizes[others])]
        hashes[left] *= _MIXERS[0]
    firsts, kinds = np.flatnonzero(same_as == np.arange(len(sizes))), np.empty_like(same_as)
    kinds[firsts] = np.arange(len(firsts))
    return firsts, kinds.take(same_as)


def first_eight(words: Sequence[str]) -> np.ndarray:
    """Sorted, as numbers."""
    return np.sort(np.array([word.encode()[:8] for word in words], "S8").view("<u8"))


def generalised(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, listed: np.ndarray) -> list[bytes]:
    """The stretches, with "x" or "X" for each letter of a run that is not `listed`. One letter, and "n't", stay."""
    places, owners = runs(starts, sizes + 1)
    own = data.take(places, mode="clip")
    own[np.cumsum(sizes + 1) - 1] = _BETWEEN
    is_letter = (own | 32) - 97 < 26
    firsts, stops = np.flatnonzero(np.diff(is_letter, prepend=False)).reshape(-1, 2).T
    words = loaded(own | 32, firsts, stops - firsts)[0]
    ordinary = (stops - firsts > 1) & (listed.take(np.searchsorted(listed, words), mode="clip") != words)
    ordinary &= ~np.isin(owners[firsts], owners[_MAY_HIDE_A_LETTER[own]], kind="table")
    stops = stops - (_BEFORE_A_T[own[stops]] & (own[stops - 1] | 32 == ord("n")))
    letters = runs(firsts[ordinary], (stops - firsts)[ordinary])[0]
    own[letters] = own[letters] & 32 | ord("X")
    return own.tobytes().split(bytes([_BETWEEN]))[:-1]
