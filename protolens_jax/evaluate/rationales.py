"""Ways to pick the words of a text that are said to decide its label. Each gives one boolean for each word."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge

from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.explain.explanation import Explanation
from protolens_jax.runtime.explain.summary import listed
from protolens_jax.runtime.values import is_blank
from protolens_jax.text.markup import rendered
from protolens_jax.text.words import Span, blank_markup, token_spans, word_spans

_LIME_KERNEL_WIDTH = 0.25


class Words:
    """A text as words that can be kept or deleted."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts, self._ends = np.array(word_spans(blank_markup(rendered(text))), np.int64).reshape(-1, 2).T

    def __len__(self) -> int:
        return len(self._starts)

    def strings(self) -> list[str]:
        return [self.text[start:end] for start, end in zip(self._starts, self._ends, strict=True)]

    def under(self, spans: Iterable[Span]) -> np.ndarray:
        """The words that any of `spans` touches."""
        chosen = np.zeros(len(self), bool)
        for start, end in spans:
            chosen[np.searchsorted(self._ends, start, "right") : np.searchsorted(self._starts, end)] = True
        return chosen

    def only(self, kept: np.ndarray) -> str:
        """The text with a space in place of each run of other words."""
        return " ".join(self.text[self._starts[first] : self._ends[stop - 1]] for first, stop in runs(kept))


def runs(chosen: np.ndarray) -> np.ndarray:
    """[N, 2]: where each run of chosen words starts and stops."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def top_spans(explanation: Explanation, top: int | None) -> list[Span]:
    """The spans of the reasons that a display lists, or else of the `top` strongest."""
    return [(r.start, r.end) for view in explanation.views for r in (view.reasons[:top] if top else listed(view))]


def at_random(chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Runs as many and as long as those of `chosen`, at random places that do not overlap."""
    lengths = np.concatenate([np.diff(runs(chosen)).ravel(), np.ones((~chosen).sum(), np.int64)])
    order = rng.permutation(len(lengths))
    return np.repeat(order < len(runs(chosen)), lengths[order])


def by_lime(
    words: Words, count: int, probability: Callable[[list[str]], np.ndarray], samples: int, rng: np.random.Generator
) -> np.ndarray:
    """The `count` words that LIME (Ribeiro et al. 2016) finds to raise `probability` most."""
    if count in (0, len(words)):
        return np.full(len(words), count > 0)
    kinds, kind_of = np.unique([word.lower() for word in words.strings()], return_inverse=True)
    deleted = np.append(0, rng.integers(1, len(kinds) + 1, samples - 1))
    kept = rng.permuted(np.arange(len(kinds)) >= deleted[:, None], axis=1)
    distance = 1.0 - np.sqrt(kept.mean(axis=1))  # The cosine distance from the whole text.
    nearness = np.exp(-0.5 * np.square(distance / _LIME_KERNEL_WIDTH))
    weights = Ridge().fit(kept, probability([words.only(row[kind_of]) for row in kept]), nearness).coef_
    return np.isin(np.arange(len(words)), np.argsort(-weights[kind_of], kind="stable")[:count])


def _places(text: str, phrase: str) -> list[Span]:
    """Every place where `phrase` stands as whole tokens, in any letter case and spacing."""
    pattern = r"\s+".join(re.sub("['\u2019]", "['\u2019]", re.escape(piece)) for piece in phrase.split())
    inside = {at for start, end in token_spans(blank_markup(text)) for at in range(start + 1, end)}
    for searched in (text, blank_markup(text)):
        found = [match.span() for match in re.finditer(pattern, searched, re.IGNORECASE)]
        if whole := [(a, b) for a, b in found if not any(at in inside and text[at].isalnum() for at in (a, b))]:
            return whole
    return []


def marked_spans(text: str, marks: Any, where: str) -> list[Span]:
    """Offsets of what a person marked. A mark is a phrase of `text`, or its `(start, end)`."""
    spans: list[Span] = []
    for mark in marks if isinstance(marks, list | tuple | np.ndarray) else [marks]:
        match mark.tolist() if isinstance(mark, np.ndarray) else mark:
            case blank if is_blank(blank):
                continue
            case str() if found := _places(text, mark):
                spans += found
            case [int() | np.integer() as start, int() | np.integer() as end] if 0 <= start < end <= len(text):
                spans.append((int(start), int(end)))
            case _:
                raise ProtoLensError(
                    f"{where}: {mark!r} is neither whole words of its text nor (start, end) within it."
                )
    return spans
