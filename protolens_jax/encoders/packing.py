"""Lay windows of tokens out for the transformer, with little padding. This imports no JAX."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.runtime.tokens import Tokens
from protolens_jax.text.ragged import round_up, runs

PAD = -1
_SHORTEST_ROW = 64
"""Long enough that little is left over at a row's end, and short enough that attention stays cheap."""
_CHOICES = 16


class Packed(NamedTuple):
    """B lines of N tokens, each with up to T windows.

    Attention works within P rows of L tokens, and no window crosses from one row to the next. The last row may reach
    past the line's end, so that the dense layers, which are nearly all of the work, see N tokens and not P * L.

    Attributes:
        tokens: [B, N].
        windows: [B, P, L]: the number of the window that each token belongs to, or PAD.
        slots: [B, T]: where in its line each window starts, or PAD.
    """

    tokens: Any
    windows: Any
    slots: Any


def row_length(longest: int) -> int:
    """L, for windows of up to `longest` tokens. A layout for one L also suits any greater one."""
    return max(_SHORTEST_ROW, 1 << (max(int(longest), 1) - 1).bit_length())


def _fullest(sizes: Sequence[int], room: int) -> list[int]:
    """The places of the sizes that fill `room` best, last first. Of equally good sets, the earliest."""
    totals = [1]  # Bit n is set if some of the sizes so far add up to n.
    for size in sizes:
        totals.append((totals[-1] | totals[-1] << size) & ((2 << room) - 1))
    left, chosen = totals[-1].bit_length() - 1, []
    for place in reversed(range(len(sizes))):
        if not totals[place] >> left & 1:
            chosen.append(place)
            left -= sizes[place]
    return chosen


def lay_out(sizes: Sequence[int]) -> list[int]:
    """Where in one line each window starts. Rows are filled in turn, each from the next few windows that are left."""
    length, starts, row = row_length(max(sizes, default=0)), [0] * len(sizes), 0
    waiting = collections.deque(number for number, size in enumerate(sizes) if size)
    while waiting:
        choices, end = [waiting.popleft() for _ in range(min(len(waiting), _CHOICES))], row
        for place in _fullest([sizes[number] for number in choices], length):
            number = choices.pop(place)
            starts[number], end = end, end + sizes[number]
        waiting.extendleft(reversed(choices))
        row += length
    return starts


def pack(tokens: Tokens, counts: np.ndarray, starts: np.ndarray, shape: tuple[int, ...]) -> Packed:
    """Windows at their `starts`, `counts` of them in each line. `shape` is B, T, N and the longest window's tokens."""
    lines, count, capacity, longest = shape
    length = min(row_length(longest), capacity)
    ids, windows = np.zeros((lines, capacity), np.int32), np.full((lines, round_up(capacity, length)), PAD, np.int32)
    slots = np.full((lines, count), PAD, np.int32)
    numbers, line = runs(np.zeros_like(counts), counts)
    places, window = runs(starts, tokens.sizes)
    ids[line[window], places], windows[line[window], places] = tokens.ids, numbers[window]
    slots[line, numbers] = np.where(tokens.sizes > 0, starts, PAD)
    return Packed(ids, windows.reshape(lines, -1, length), slots)


def pack_singly(tokens: Tokens, lines: int, length: int) -> Packed:
    """Each window in a line of its own."""
    ones = np.ones_like(tokens.sizes)
    return pack(tokens, ones, ones - 1, (lines, 1, length, length))
