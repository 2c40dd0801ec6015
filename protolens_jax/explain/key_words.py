"""Find the words that a reason depends on: leave each out, read the rest again, and see how far its support falls."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from protolens_jax.data.batches import chunks
from protolens_jax.explain.explanation import Explanation
from protolens_jax.records import TOP, KeyWord
from protolens_jax.render.summary import listed
from protolens_jax.text.windows import words_of
from protolens_jax.trained import TrainedModel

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


def _trials(explanation: Explanation, rules: int) -> Iterator[_Trial]:
    text, count = explanation.text, min(max(len(listed(explanation)), TOP), _MOST_REASONS)
    for number, reason in enumerate(explanation.reasons[:count]):
        start, end = explanation._strongest_window(number)
        spans = words_of(text[start:end], rules=rules)
        cores = (core for a, b in spans for core in _CORE.finditer(text, start + a, start + b))
        words = [KeyWord(core.start(), core.end(), core[0]) for core in cores if not _GLUE.fullmatch(core[0])]
        if reason.support and (words := words[:_MOST_WORDS_TRIED]):
            shorter = (text[start : word.start] + text[word.end : end].lstrip() for word in words)
            yield _Trial(number, words, [text[start:end], *shorter])


def _key_words(explanation: Explanation, trial: _Trial, margins: np.ndarray) -> tuple[KeyWord, ...]:
    falls = (margins[0] - margins[1:]) * np.sign(explanation.reasons[trial.reason].support)
    order = np.argsort(-falls, kind="stable")[:_MOST_KEY_WORDS]
    return tuple(trial.words[at] for at in order if falls[at] > max(_SHARE_OF_THE_FIRST * falls.max(), 0.0))


def with_key_words(model: TrainedModel, explanations: Iterable[Explanation]) -> list[Explanation]:
    """The explanations, with key words for the reasons that a display lists, and for the first five at least."""
    classes, kernel, done = model.classes.tolist(), model.summary.kernel, []
    for chunk in chunks(explanations, _CHUNK_TEXTS, _CHUNK_TEXTS, lambda _: 1):
        trials = [list(_trials(explanation, model.config.windows.rules)) for explanation in chunk]
        strings = [string for trial in itertools.chain(*trials) for string in trial.strings]
        effects = iter(model.score(strings, "scores")["scores"] @ kernel)
        for explanation, own in zip(chunk, trials, strict=True):
            first, second, found = classes.index(explanation.label), classes.index(explanation.rival), {}
            for trial in own:
                margins = np.array([row[first] - row[second] for row in itertools.islice(effects, len(trial.strings))])
                found[trial.reason] = _key_words(explanation, trial, margins)
            done.append(explanation._with_key_words(found))
    return done
