"""Lay windows of tokens out for the transformer, with little padding. Workers run this, so it imports no JAX."""

import collections
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.ragged import round_up, runs, split

PAD = -1
"""The window number of a token that is padding."""
_SHORTEST_ROW = 64
"""A row of attention is long enough that little is left over at its end, and short enough to stay cheap."""
_CHOICES = 16
"""Each row is filled from this many of the next windows, which bounds the search."""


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
    """Choose L for windows of up to `longest` tokens. A layout for one L also suits any greater one."""
    return max(_SHORTEST_ROW, 1 << (max(int(longest), 1) - 1).bit_length())


def _fullest(sizes: Sequence[int], room: int) -> list[int]:
    """The places of the sizes that fill `room` best, last first. Of equally good sets, the earliest."""
    within_room = (2 << room) - 1
    totals = [1]  # Bit n is set if some of the sizes so far add up to n.
    for size in sizes:
        with_this_size = totals[-1] << size
        totals.append((totals[-1] | with_this_size) & within_room)

    left = totals[-1].bit_length() - 1
    chosen = []
    for place in reversed(range(len(sizes))):
        earlier_sizes_suffice = (totals[place] >> left) & 1
        if not earlier_sizes_suffice:
            chosen.append(place)
            left -= sizes[place]
    return chosen


def lay_out(sizes: Sequence[int]) -> list[int]:
    """Where in one line each window starts. Rows are filled in turn, each from the next few windows that are left."""
    length = row_length(max(sizes, default=0))
    starts = [0] * len(sizes)
    waiting = collections.deque(number for number, size in enumerate(sizes) if size)
    row_start = 0
    while waiting:
        choices = [waiting.popleft() for _ in range(min(len(waiting), _CHOICES))]
        end = row_start
        for place in _fullest([sizes[number] for number in choices], length):
            number = choices.pop(place)
            starts[number] = end
            end += sizes[number]
        waiting.extendleft(reversed(choices))
        row_start += length
    return starts


def pack(tokens: Tokens, counts: np.ndarray, starts: np.ndarray, shape: tuple[int, ...]) -> Packed:
    """Pack windows at their `starts`, with `counts` of them in each line. `shape` is B, T, N and the longest window."""
    lines, count, capacity, longest = shape
    length = min(row_length(longest), capacity)
    ids = np.zeros((lines, capacity), np.int32)
    windows = np.full((lines, round_up(capacity, length)), PAD, np.int32)
    slots = np.full((lines, count), PAD, np.int32)
    numbers, line = runs(np.zeros_like(counts), counts)
    places, window = runs(starts, tokens.sizes)
    ids[line[window], places] = tokens.ids
    windows[line[window], places] = numbers[window]
    slots[line, numbers] = np.where(tokens.sizes > 0, starts, PAD)
    return Packed(ids, windows.reshape(lines, -1, length), slots)


def pack_singly(tokens: Tokens, lines: int, length: int) -> Packed:
    """Each window in a line of its own."""
    ones = np.ones_like(tokens.sizes)
    return pack(tokens, ones, ones - 1, (lines, 1, length, length))


class TokenLayout(NamedTuple):
    """Texts as lines of tokens. `sizes`, [N, 3], are each one's windows, its line's length and its longest window."""

    tokens: Tokens
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, tokens: Tokens, counts: np.ndarray) -> "TokenLayout":
        starts: list[int] = []
        sizes = []
        for text in split(tokens.sizes, np.append(0, np.cumsum(counts))):
            window_sizes = text.tolist()
            own_starts = lay_out(window_sizes)
            line_length = max(map(operator.add, own_starts, window_sizes), default=0)
            starts += own_starts
            sizes.append((len(window_sizes), line_length, max(window_sizes, default=0)))
        return cls(tokens, np.array(starts, np.intp), np.array(sizes, np.int64).reshape(-1, 3))
