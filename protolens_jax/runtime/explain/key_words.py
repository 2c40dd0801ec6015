"""Find the words that a reason depends on: leave each out, read the rest again, and see how far its support falls."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from ...text.batches import chunks
from ...text.windows import Cutter
from ..predictor import Predictor
from ..records import TOP, KeyWord
from .explanation import Explanation
from .summary import listed

_MOST_REASONS, _MOST_WORDS_TRIED, _MOST_KEY_WORDS = 20, 32, 3
_SHARE_OF_THE_FIRST = 0.5
_CHUNK_TEXTS = 128
_CORE = regex.compile(r"[^\p{P}\s](?:\S*[^\p{P}\s])?")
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


def _trials(explanation: Explanation, cutter: Cutter) -> Iterator[_Trial]:
    text, count = explanation.text, min(max(sum(len(listed(view)) for view in explanation.views), TOP), _MOST_REASONS)
    for number, reason in enumerate(explanation.reasons[:count]):
        start, end = explanation._strongest_window(number)
        spans = cutter.word_spans(text[start:end])
        cores = (core for a, b in spans for core in _CORE.finditer(text, start + a, start + b))
        words = [KeyWord(core.start(), core.end(), core[0]) for core in cores if not _GLUE.fullmatch(core[0])]
        if reason.support and (words := words[:_MOST_WORDS_TRIED]):
            shorter = (text[start : word.start] + text[word.end : end].lstrip() for word in words)
            yield _Trial(number, words, [text[start:end], *shorter])


def _key_words(explanation: Explanation, trial: _Trial, margins: np.ndarray) -> tuple[KeyWord, ...]:
    falls = (margins[0] - margins[1:]) * np.sign(explanation.reasons[trial.reason].support)
    order = np.argsort(-falls, kind="stable")[:_MOST_KEY_WORDS]
    return tuple(trial.words[at] for at in order if falls[at] > max(_SHARE_OF_THE_FIRST * falls.max(), 0.0))


def with_key_words(predictor: Predictor, explanations: Iterable[Explanation]) -> list[Explanation]:
    """The explanations, with key words for the reasons that a display lists, and for the first five at least."""
    done = list(explanations)
    by_reader = itertools.groupby(sorted(done, key=lambda one: one.reader), lambda one: one.reader)
    for chunk in (some for _, group in by_reader for some in chunks(group, _CHUNK_TEXTS, _CHUNK_TEXTS, lambda _: 1)):
        parts = [part for explanation in chunk for part in dict.fromkeys([explanation, *explanation.views])]
        trials = [list(_trials(part, predictor.model.cutter)) for part in parts]
        strings = list(dict.fromkeys(string for trial in itertools.chain(*trials) for string in trial.strings))
        scores = dict(zip(strings, predictor.by(chunk[0].reader).scores(strings), strict=True))
        for part, own in zip(parts, trials, strict=True):
            slopes = part._catalogue.summary.kernel @ part._direction
            margins = (np.array([scores[string] @ slopes for string in trial.strings]) for trial in own)
            part._set_key_words({t.reason: _key_words(part, t, m) for t, m in zip(own, margins, strict=True)})
    return done
