"""Pack whole texts' windows into batches of one shape, for tuning an adapter on the texts' labels."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.runtime.tokenizer import Tokenizer
from protolens_jax.text.chunks import batches
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.ragged import split

LENGTH = 64
"""A line has this many tokens, and holds several windows. A longer window gives only its start."""
WINDOWS_PER_LINE = 8
"""A batch has room for this many windows for each of its lines."""
TOKENS_PER_TEXT = 256
"""A longer text gives windows at random up to this many tokens. That leaves time for more texts."""
_WINDOWS_PER_TEXT = 32
"""Nor does it give more windows than this, so that any text fits in an empty batch."""
_LINES_PER_REPLAYED = 5
"""Beside the opinion reader, one line in this many holds its own sentences."""


class PlacedWindow(NamedTuple):
    """A window's `tokens`, the place of its `text` among the batch's, and the `line` and `start` that it has there."""

    tokens: list[int]
    text: int
    line: int
    start: int


class PlannedBatch(NamedTuple):
    """The places of some training `rows`, and their `windows`.

    Any sentences that are `replayed` for the opinion reader lie in further lines, and have these `kinds`.
    """

    rows: list[int]
    windows: list[PlacedWindow]
    kinds: Sequence[int] = ()
    replayed: Sequence[PlacedWindow] = ()

    @property
    def all_windows(self) -> list[PlacedWindow]:
        return [*self.windows, *self.replayed]


def _some_windows(windows: list[list[int]], rng: np.random.Generator) -> list[list[int]]:
    """Take as many of a text's windows as it may give, the longest first."""
    shuffled = [windows[at] for at in rng.permutation(len(windows))[:_WINDOWS_PER_TEXT]]
    totals = np.cumsum([min(len(window), LENGTH) for window in shuffled])
    return sorted(shuffled[: np.searchsorted(totals, TOKENS_PER_TEXT, "right")], key=len, reverse=True)


def tokenise_rows(
    rows: Examples, weights: np.ndarray, cutter: Cutter, tokenizer: Tokenizer, rng: np.random.Generator
) -> Iterator[tuple[int, list[list[int]]]]:
    """Yield the place of each row that has weight and words, with its windows' tokens, in a shuffled order."""
    order = rng.permutation(np.flatnonzero(weights))
    places = iter(order.tolist())
    for texts in batches(rows.take(order).texts):
        windows = cutter.cut(texts)
        tokens = tokenizer(cutter.strings(windows))
        for own in split(np.arange(len(tokens)), windows.edges):
            place = next(places)
            if len(own):
                yield place, _some_windows([tokens[at] for at in own], rng)


def _place_text(windows: list[list[int]], text: int, filled: np.ndarray) -> list[PlacedWindow]:
    """Put each window in the fullest line that has room, and add it to `filled`. Give none unless they all fit."""
    placed = []
    for tokens in windows:
        size = min(len(tokens), LENGTH)
        with_room = np.flatnonzero(filled + size <= LENGTH)
        if not len(with_room):
            return []
        line = int(with_room[filled[with_room].argmax()])
        placed.append(PlacedWindow(tokens, text, line, int(filled[line])))
        filled[line] += size
    return placed


def plan_batches(texts: Iterable[tuple[int, list[list[int]]]], n_lines: int) -> Iterator[PlannedBatch]:
    """Fill each batch with the next texts, until one does not fit."""
    batch = PlannedBatch([], [])
    filled = np.zeros(n_lines, int)
    for row, windows in texts:
        placed = _place_text(windows, len(batch.rows), filled)
        if not placed or len(batch.windows) + len(placed) > n_lines * WINDOWS_PER_LINE:
            yield batch
            batch = PlannedBatch([], [])
            filled = np.zeros(n_lines, int)
            placed = _place_text(windows, 0, filled)
        batch.rows.append(row)
        batch.windows.extend(placed)
    if batch.rows:
        yield batch


def plan_with_replay(
    texts: Iterable[tuple[int, list[list[int]]]], sentences: Iterable[tuple[int, list[list[int]]]], n_lines: int
) -> Iterator[PlannedBatch]:
    """Fill most lines of each batch with the next `texts`, and its last ones with the next `sentences`."""
    n_replayed = n_lines // _LINES_PER_REPLAYED
    n_own = n_lines - n_replayed
    for own, replay in zip(plan_batches(texts, n_own), plan_batches(sentences, n_replayed), strict=False):
        replayed = [window._replace(line=n_own + window.line) for window in replay.windows]
        yield own._replace(kinds=replay.rows, replayed=replayed)
