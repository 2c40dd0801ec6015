"""Find the words that a reason depends on: leave each out, read the rest again, and see how far its support falls."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from ..text.cutter import Cutter
from .display import listed_reasons
from .explanation import Explanation
from .predictor import Predictor
from .records import TOP, KeyWord

_MOST_REASONS = 20
"""Key words are found for at most this many reasons of a text, since each word costs one encoding."""
_MOST_WORDS_TRIED = 32
"""For the same reason, at most this many words of a window are left out in turn."""
_MOST_KEY_WORDS = 3
"""With more key words than this, none would stand out."""
_SHARE_OF_THE_FIRST = 0.5
"""A further key word must matter by this share of what the first one does."""
_TEXTS_PER_PASS = 256
"""The shortened windows of this many texts are in memory together."""
_WITHOUT_PUNCTUATION = regex.compile(r"[^\p{P}\s](?:\S*[^\p{P}\s])?")
# Leaving one of these out breaks the grammar, which moves an embedding without telling a reader anything.
_GLUE = regex.compile(
    "an?|the|i|we|it|its|they|he|she|me|us|my|our|their|his|her|this|that|these|those|there|is|are|was|were|am|be|been|"
    r"and|or|but|of|to|in|on|at|for|with|as|by|so|has|have|had|do|does|did|(?:i|it|that|we|they)['\u2019]\w+",
    regex.IGNORECASE,
)


class _Trial(NamedTuple):
    """A reason's strongest window, whole and then without each of `words`."""

    reason: int
    words: list[KeyWord]
    strings: list[str]


def _words_to_try(text: str, start: int, end: int, cutter: Cutter) -> Iterator[KeyWord]:
    """Yield the words of a window without their punctuation, but for those that only glue others together."""
    for word_start, word_end in cutter.word_spans(text[start:end]):
        for word in _WITHOUT_PUNCTUATION.finditer(text, start + word_start, start + word_end):
            if not _GLUE.fullmatch(word[0]):
                yield KeyWord(word.start(), word.end(), word[0])


def _plan_trials(explanation: Explanation, cutter: Cutter) -> Iterator[_Trial]:
    text = explanation.text
    n_listed = sum(len(listed_reasons(view)) for view in explanation.views)
    count = min(max(n_listed, TOP), _MOST_REASONS)
    for rank, reason in enumerate(explanation.reasons[:count]):
        start, end = explanation.strongest_window(rank)
        words = list(_words_to_try(text, start, end, cutter))[:_MOST_WORDS_TRIED]
        if reason.support and words:
            shortened = (text[start : word.start] + text[word.end : end].lstrip() for word in words)
            yield _Trial(rank, words, [text[start:end], *shortened])


def _pick_key_words(explanation: Explanation, trial: _Trial, margins: np.ndarray) -> tuple[KeyWord, ...]:
    falls = (margins[0] - margins[1:]) * np.sign(explanation.reasons[trial.reason].support)
    order = np.argsort(-falls, kind="stable")[:_MOST_KEY_WORDS]
    least = max(_SHARE_OF_THE_FIRST * falls[order[0]], 0.0)
    return tuple(trial.words[at] for at in order if falls[at] > least)


def _add_key_words(predictor: Predictor, explanations: Sequence[Explanation]) -> Iterator[Explanation]:
    """Read all the shortened windows of these explanations in one pass."""
    cutter = predictor.model.cutter
    views = [view for one in explanations for view in one.with_label_views().values()]
    trials = {view: list(_plan_trials(view, cutter)) for view in views}
    all_trials = itertools.chain.from_iterable(trials.values())
    strings = list(dict.fromkeys(string for trial in all_trials for string in trial.strings))
    scores = predictor.scores(strings)
    rows = {string: row for row, string in enumerate(strings)}

    def key_words_of(view: Explanation) -> dict[int, tuple[KeyWord, ...]]:
        slopes = view.slopes()
        key_words = {}
        for trial in trials[view]:
            margins = scores[[rows[string] for string in trial.strings]] @ slopes
            key_words[trial.reason] = _pick_key_words(view, trial, margins)
        return key_words

    for one in explanations:
        yield one.with_key_words({label: key_words_of(view) for label, view in one.with_label_views().items()})


def with_key_words(predictor: Predictor, explanations: Iterable[Explanation]) -> list[Explanation]:
    """Add key words to the reasons that a display lists, and to the first five at least."""
    given = list(explanations)
    done: dict[Explanation, Explanation] = {}
    for reader in {one.reader for one in given}:
        own = [one for one in given if one.reader == reader]
        for start in range(0, len(own), _TEXTS_PER_PASS):
            some = own[start : start + _TEXTS_PER_PASS]
            done.update(zip(some, _add_key_words(predictor.by(reader), some), strict=True))
    return [done[one] for one in given]
