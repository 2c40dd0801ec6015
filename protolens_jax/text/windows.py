"""Windows as runs of words: sliding ones, whole paragraphs, and what is left of them around ignored words."""

import re
from typing import NamedTuple

import numpy as np

from .ragged import runs
from .words import Words


def sliding_windows(edges: np.ndarray, length: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread windows evenly from each of `edges` to the next, at most `stride` words apart."""
    spare = np.maximum(np.diff(edges) - length, 0)
    steps = -(-spare // stride)
    step, run = runs(np.zeros_like(steps), steps + 1)
    firsts = edges[run] + step * spare[run] // np.maximum(steps[run], 1)
    return firsts, np.minimum(firsts + length, edges[run + 1])


def distinct_windows(firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort windows, and drop their copies. Each is sorted as one number, which is far faster than as a pair."""
    base = stops.max(initial=0) + 1
    return np.divmod(np.unique(firsts * base + stops), base)


def split_around(ignored: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split these windows into the parts that hold no `ignored` word."""
    places, owners = runs(firsts, stops - firsts)
    kept = ~ignored[places]
    places = places[kept]
    owners = owners[kept]
    opens_a_part = (np.diff(places, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
    closes_a_part = np.roll(opens_a_part, -1)
    return distinct_windows(places[opens_a_part], places[closes_a_part] + 1)


def join_short_paragraphs(
    words: Words, firsts: np.ndarray, stops: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Replace the windows of each paragraph that has at most `most` words by one window."""
    breaks = np.searchsorted(words.starts, [line.start() for line in re.finditer("\n", words.joined)])
    edges = np.union1d(words.texts, breaks)
    paragraphs = np.searchsorted(edges, firsts, "right") - 1
    is_short = np.diff(edges)[paragraphs] <= most
    firsts = np.where(is_short, edges[paragraphs], firsts)
    stops = np.where(is_short, edges[paragraphs + 1], stops)
    firsts, kept = np.unique(firsts, return_index=True)
    return firsts, stops[kept]


class Windows(NamedTuple):
    """The windows of many texts, end to end, as runs of `words`. Each text's lie from one of `edges` to the next."""

    words: Words
    firsts: np.ndarray
    stops: np.ndarray
    edges: np.ndarray

    @property
    def offsets(self) -> np.ndarray:
        """Each window's start and end in its own text, [windows, 2]."""
        joined = np.column_stack([self.words.starts[self.firsts], self.words.ends[self.stops - 1]])
        return joined - np.repeat(self.words.text_starts[:-1], np.diff(self.edges))[:, None]
