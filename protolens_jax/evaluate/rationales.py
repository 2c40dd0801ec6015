"""Ways to pick the words of a text that are said to decide its label. Each gives one boolean for each word."""

from collections.abc import Callable, Iterable

import numpy as np
from sklearn.linear_model import Ridge

from protolens_jax.runtime.display import listed_reasons
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.text.markup import rendered
from protolens_jax.text.simple_markup import blank_markup
from protolens_jax.text.words import Span, word_spans

_LIME_KERNEL_WIDTH = 0.25
"""LIME's own default for text, on a scale where a cosine distance runs to one."""


class DeletableWords:
    """A text as words that can be kept or deleted."""

    def __init__(self, text: str) -> None:
        self.text = text
        spans = word_spans(blank_markup(rendered(text)))
        self._starts, self._ends = np.array(spans, np.int64).reshape(-1, 2).T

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
        return " ".join(self.text[self._starts[first] : self._ends[stop - 1]] for first, stop in chosen_runs(kept))


def chosen_runs(chosen: np.ndarray) -> np.ndarray:
    """Find where each run of chosen words starts and stops, [N, 2]."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def top_spans(explanation: Explanation, top: int | None) -> list[Span]:
    """The spans of the reasons that a display lists, or else of the `top` strongest."""
    spans = []
    for view in explanation.views:
        reasons = view.reasons[:top] if top else listed_reasons(view)
        spans += [(reason.start, reason.end) for reason in reasons]
    return spans


def at_random(chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Runs as many and as long as those of `chosen`, at random places that do not overlap."""
    run_lengths = np.diff(chosen_runs(chosen)).ravel()
    other_words = np.ones((~chosen).sum(), np.int64)
    lengths = np.concatenate([run_lengths, other_words])
    order = rng.permutation(len(lengths))
    return np.repeat(order < len(run_lengths), lengths[order])


def by_lime(
    words: DeletableWords,
    count: int,
    probability: Callable[[list[str]], np.ndarray],
    samples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The `count` words that LIME (Ribeiro et al. 2016) finds to raise `probability` most."""
    if count in (0, len(words)):
        return np.full(len(words), count > 0)
    kinds, kind_of = np.unique([word.lower() for word in words.strings()], return_inverse=True)
    deleted = np.append(0, rng.integers(1, len(kinds) + 1, samples - 1))
    kept = rng.permuted(np.arange(len(kinds)) >= deleted[:, None], axis=1)
    distance = 1.0 - np.sqrt(kept.mean(axis=1))  # The cosine distance from the whole text.
    nearness = np.exp(-0.5 * np.square(distance / _LIME_KERNEL_WIDTH))
    probabilities = probability([words.only(row[kind_of]) for row in kept])
    weights = Ridge().fit(kept, probabilities, nearness).coef_
    heaviest = np.argsort(-weights[kind_of], kind="stable")[:count]
    return np.isin(np.arange(len(words)), heaviest)
