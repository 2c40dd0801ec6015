"""The host's work before the transformer's: cut, tokenise and pack texts. Workers run it, so it imports no JAX."""

import collections
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.runtime.tokenizer import Tokenizer, Tokens
from protolens_jax.text.clauses import Cutter
from protolens_jax.text.ragged import chunks, lengths, round_up, runs, split

# Lay windows of tokens out for the transformer, with little padding. This imports no JAX.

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
    """Pack windows at their `starts`, with `counts` of them in each line. `shape` is B, T, N and the longest window."""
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


# The host's work on a chunk of texts before the transformer's. Workers run it, so it imports no JAX.

_CHUNK_TEXTS = 4096
"""A chunk has enough texts to be worth a message to a worker."""
_CHUNK_CHARACTERS = 150_000
"""It has little enough text to keep a progress bar moving on a CPU."""


def in_chunks(texts: Iterable[str]) -> Iterator[Sequence[str]]:
    """Split texts into chunks for the workers."""
    return chunks(texts, _CHUNK_TEXTS, _CHUNK_CHARACTERS, len)


def keys_of(strings: Iterable[str]) -> np.ndarray:
    """The strings' keys in the embedding cache."""
    digests = b"".join(hashlib.blake2b(string.encode(), digest_size=8).digest() for string in strings)
    return np.frombuffer(digests, ">u8").astype("<u8")


class Cut(NamedTuple):
    """The windows of some texts, end to end, and how many each text has."""

    strings: list[str]
    keys: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray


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
            own = lay_out(windows := text.tolist())
            starts += own
            sizes.append((len(own), max(map(int.__add__, own, windows), default=0), max(windows, default=0)))
        return cls(tokens, np.array(starts, np.intp), np.array(sizes, np.int64).reshape(-1, 3))


class Preprocessor(NamedTuple):
    """Cuts and tokenises a chunk of texts, before the transformer reads them."""

    cutter: Cutter
    tokenizer: Tokenizer

    def cut(self, texts: Sequence[str]) -> Cut:
        strings = self.cutter.strings(windows := self.cutter.cut(texts))
        return Cut(strings, keys_of(strings), np.diff(windows.edges), windows.offsets.astype(np.int32))

    def cut_phrases(self, phrases: Sequence[str]) -> Cut:
        strings, sizes = list(map(self.cutter.phrase, phrases)), lengths(phrases)
        return Cut(strings, keys_of(strings), np.ones_like(sizes), np.column_stack([0 * sizes, sizes]))

    def tokenise(self, named: tuple[np.ndarray, Sequence[str]]) -> tuple[np.ndarray, Tokens]:
        return named[0], Tokens.of(self.tokenizer(named[1]))

    def lay_out(self, texts: Sequence[str]) -> TokenLayout:
        windows = self.cutter.cut(texts)
        return TokenLayout.of(Tokens.of(self.tokenizer(self.cutter.strings(windows))), np.diff(windows.edges))
