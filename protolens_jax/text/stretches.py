"""Find the distinct stretches of a buffer with array operations, so that Python sees each only once."""

from collections.abc import Sequence

import numpy as np

WIDTH = 16
"""Bytes. A longer stretch is rare, and counts as one of a kind."""
_KEPT = np.array([[(1 << 8 * min(max(size - skip, 0), 8)) - 1 for size in range(WIDTH + 1)] for skip in (0, 8)], "<u8")
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
_CLOSING = np.isin(np.arange(256), list(b".,!?;:) \n"))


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
    return np.array([word.encode()[:8] for word in words], "S8").view("<u8")


def generalised(halves: np.ndarray, sizes: np.ndarray, listed: np.ndarray, longest_abbreviation: int) -> np.ndarray:
    """With every letter of an ordinary word as "x": one that is not `listed`, and has only closing marks after it."""
    letters = np.ascontiguousarray(halves.T).view(np.uint8)
    is_letter, places = (letters | 32) - 97 < 26, np.arange(WIDTH)
    count = np.where(is_letter.all(axis=1), WIDTH, is_letter.argmin(axis=1))
    in_word = places < count[:, None]
    closed = (in_word | _CLOSING[letters] | (places >= sizes[:, None])).all(axis=1) & (count > 0) & (sizes <= WIDTH)
    dotted = letters[np.arange(len(sizes)), np.minimum(count, WIDTH - 1)] == ord(".")
    lower = (halves[0] | np.uint64(0x2020202020202020)) & _KEPT[0].take(count)
    ordinary = closed & ~np.isin(lower, listed) & ~(dotted & (count <= longest_abbreviation))
    return np.where(in_word & ordinary[:, None], np.uint8(ord("x")), letters).view("<u8").T
