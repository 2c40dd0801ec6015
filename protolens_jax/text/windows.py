"""Cut a text into sentences and into windows of whole words."""

import re
from collections.abc import Iterator

from protolens_jax.text.clauses import clauses
from protolens_jax.text.words import Span, blank_markup, tidy, word_spans

_FULL_STOP = re.compile(r"[.!?\u2026\u3002\uff01\uff1f\u061f\u0964]\W*$")
_ABBREVIATION = re.compile(r"\W*(?:[^\W\d]|mr|mrs|ms|dr|st|vs|inc|corp|jr|sr)\.", re.IGNORECASE)


def _sentences(blanked: str) -> Iterator[list[Span]]:
    sentence: list[Span] = []
    for start, end in word_spans(blanked):
        if sentence and blanked.find("\n", sentence[-1][1], start) >= 0:
            yield sentence
            sentence = []
        sentence.append((start, end))
        word = blanked[start:end]
        if _FULL_STOP.search(word) and not _ABBREVIATION.fullmatch(word):
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _slide(words: list[Span], length: int, stride: int) -> list[Span]:
    """Windows at most `stride` words apart, spread evenly from the first word to the last."""
    spare = len(words) - length
    if spare <= 0:
        return [(words[0][0], words[-1][1])] if words else []
    steps = -(-spare // stride)
    firsts = (step * spare // steps for step in range(steps + 1))
    return [(words[first][0], words[first + length - 1][1]) for first in firsts]


def _clause_spans(blanked: str, words: list[Span], length: int, tight: bool) -> list[Span]:
    runs = clauses([blanked[start:end] for start, end in words], length, tight=tight)
    return [(words[run[0]][0], words[run[-1]][1]) for run in runs]


def sentence_spans(text: str) -> list[Span]:
    """Offsets of the sentences of `text`."""
    return [(words[0][0], words[-1][1]) for words in _sentences(blank_markup(text))]


def window_spans(text: str, *, length: int, stride: int, within_sentences: bool, tight: bool = False) -> list[Span]:
    """Offsets of windows of up to `length` words that together cover every word of `text`.

    With a `stride` of 0 they are clauses, and do not overlap. `tight` clauses leave leading filler uncovered.
    """
    blanked = blank_markup(text)
    runs = _sentences(blanked) if within_sentences else [word_spans(blanked)]
    if not stride:
        return [span for words in runs for span in _clause_spans(blanked, words, length, tight)]
    return [span for words in runs for span in _slide(words, length, stride)]


def span_strings(text: str, spans: list[Span]) -> list[str]:
    """What an encoder reads for each span: its characters, less markup."""
    blanked = blank_markup(text)
    return [tidy(blanked[start:end]) for start, end in spans]
