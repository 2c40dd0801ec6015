"""Batch windows in few shapes, since each shape costs a compilation."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from protolens_jax.encoders.packing import Packed, pack, pack_singly
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.ragged import lengths

# Each length costs a compilation, so they are close together only where windows are common.
LENGTHS = (4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_SHARED_LENGTH = 32
"""Windows of up to this many tokens share a line, so that a few texts need few shapes."""
_SHARED_SLOTS = 8
"""At most this many windows share one."""
_TILE = 64
"""XLA works on tiles of this many tokens."""
Batches = Iterator[tuple[np.ndarray, Packed]]
"""Each batch, after the numbers or names of its windows in the order of their slots."""


def _by_length(sizes: np.ndarray, limit: int) -> Iterator[tuple[int, np.ndarray]]:
    padded = np.minimum(np.take(LENGTHS, np.searchsorted(LENGTHS, sizes)), limit)
    return ((length, np.flatnonzero(padded == length)) for length in np.unique(padded).tolist())


def _steady_lines(budget: int, length: int) -> int:
    """Choose a batch's lines so that it is whole tiles, since XLA rounds a last, partial tile differently."""
    step = _TILE // math.gcd(length, _TILE)
    return max(budget // length // step * step, 1)


def fixed_shape_batches(parts: Iterable[tuple[np.ndarray, Tokens]], budget: int, limit: int) -> Batches:
    """Batch named windows, one to a line. They wait until there is a whole batch of their length, or no more come."""
    waiting: dict[int, tuple[np.ndarray, Tokens]] = {}
    for all_names, all_tokens in parts:
        for length, numbers in _by_length(all_tokens.sizes, limit):
            names = all_names[numbers]
            tokens = all_tokens.take(numbers)
            if length in waiting:
                earlier_names, earlier_tokens = waiting.pop(length)
                names = np.concatenate([earlier_names, names])
                tokens = earlier_tokens.then(tokens)
            lines = _steady_lines(budget, length)
            for taken in np.split(np.arange(len(names)), range(lines, len(names), lines)):
                if len(taken) == lines:
                    yield names[taken], pack_singly(tokens.take(taken), lines, length)
                else:
                    waiting[length] = names[taken], tokens.take(taken)
    for length, (names, tokens) in waiting.items():
        yield names, pack_singly(tokens, _steady_lines(budget, length), length)


def _shared_lines(sizes: np.ndarray) -> list[list[int]]:
    """The numbers of the short windows, which fill lines together, longest first."""
    waiting: list[list[int]] = [[] for _ in range(_SHARED_LENGTH + 1)]
    for number, size in enumerate(sizes.tolist()):
        if size <= _SHARED_LENGTH:
            waiting[max(size, _SHARED_LENGTH // _SHARED_SLOTS)].append(number)
    lines = []
    while any(waiting):
        line = []
        room = _SHARED_LENGTH
        for size in range(_SHARED_LENGTH, 0, -1):
            while waiting[size] and size <= room:
                line.append(waiting[size].pop())
                room -= size
        lines.append(line)
    return lines


def _pack_lines(
    tokens: Tokens, taken: list[list[int]], lines: int, slots: int, length: int
) -> tuple[np.ndarray, Packed]:
    """Pack a batch whose lines hold the windows `taken`. Give each slot's window too, or -1 for an empty slot."""
    numbers = np.concatenate(taken)
    counts = lengths(taken)
    own_tokens = tokens.take(numbers)
    starts = np.cumsum(own_tokens.sizes) - own_tokens.sizes
    line_starts = starts[np.cumsum(counts) - counts]
    starts -= np.repeat(line_starts, counts)

    is_filled = np.arange(slots) < counts[:, None]
    names = np.full((lines, slots), -1)
    names[: len(taken)][is_filled] = numbers
    return names.ravel(), pack(own_tokens, counts, starts, (lines, slots, length, length))


def tight_batches(tokens: Tokens, budget: int, limit: int) -> Batches:
    """Batch numbered windows in few shapes and with little padding, however few they are."""
    long = np.flatnonzero(tokens.sizes > _SHARED_LENGTH)
    groups = {(length, 1): long[at, None].tolist() for length, at in _by_length(tokens.sizes[long], limit)}
    groups[_SHARED_LENGTH, _SHARED_SLOTS] = _shared_lines(tokens.sizes)
    for (length, slots), group in groups.items():
        done = 0
        while done < len(group):
            little_is_left = (len(group) - done) * length < budget // 2
            room = budget // 16 if little_is_left else budget
            lines = max(room // length, 1)
            yield _pack_lines(tokens, group[done : done + lines], lines, slots, length)
            done += lines
