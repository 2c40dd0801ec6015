"""Cut a text into windows of whole words, and say what an encoder reads for each."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from protolens_jax.config import WindowConfig
from protolens_jax.text import clauses, first_rules, sentences
from protolens_jax.text.emoji import spell_emoji
from protolens_jax.text.words import Span, blank_markup, tidy, token_spans, word_spans

_WRAPPED_HYPHEN = re.compile(r"(?<=\w)- (?=\w)")


class _Rules(NamedTuple):
    blank: Callable[[str], str]
    words: Callable[[str], list[Span]]
    sentences: Callable[[str], Iterator[list[Span]]]
    clauses: Callable[..., list[range]]
    read: Callable[[str], str]


def _read(blanked: str) -> str:
    return _WRAPPED_HYPHEN.sub("-", tidy(spell_emoji(blanked)))


_RULES = {
    1: _Rules(blank_markup, word_spans, first_rules.sentences, first_rules.clauses, tidy),
    2: _Rules(sentences.blank, sentences.words, sentences.sentences, clauses.clauses, _read),
}
"""By `windows.rules`. A saved model names its version, so a change to any cut needs a new one."""


def _slide(words: list[Span], length: int, stride: int) -> list[Span]:
    """Windows at most `stride` words apart, spread evenly from the first word to the last."""
    spare = len(words) - length
    if spare <= 0:
        return [(words[0][0], words[-1][1])] if words else []
    steps = -(-spare // stride)
    firsts = (step * spare // steps for step in range(steps + 1))
    return [(words[first][0], words[first + length - 1][1]) for first in firsts]


def words_of(text: str, *, rules: int) -> list[Span]:
    """Offsets of the words of `text`."""
    return _RULES[rules].words(_RULES[rules].blank(text))


def sentence_spans(text: str, *, rules: int) -> list[Span]:
    """Offsets of the sentences of `text`."""
    return [(words[0][0], words[-1][1]) for words in _RULES[rules].sentences(_RULES[rules].blank(text))]


def window_spans(
    text: str, *, length: int, stride: int, within_sentences: bool, tight: bool, rules: int, short: int = 0
) -> list[Span]:
    """Offsets of windows of about `length` words that together cover every word of `text`.

    With a `stride` of 0 they are clauses, and do not overlap. `tight` clauses leave leading filler uncovered.
    Every run of `short` words is a window too, unless that is 0.
    """
    version = _RULES[rules]
    blanked = version.blank(text)
    runs = list(version.sentences(blanked)) if within_sentences else [version.words(blanked)]
    if stride:
        spans = [span for words in runs for span in _slide(words, length, stride)]
    else:
        spans = [
            (words[clause[0]][0], words[clause[-1]][1])
            for words in runs
            for clause in version.clauses([blanked[start:end] for start, end in words], length, tight=tight)
        ]
    return sorted({*spans, *(span for words in runs for span in _slide(words, short, 1))}) if short else spans


def span_strings(text: str, spans: Sequence[Span], *, rules: int) -> list[str]:
    """What an encoder reads for each span: its characters, less markup."""
    version = _RULES[rules]
    blanked = version.blank(text)
    return [version.read(blanked[start:end]) for start, end in spans]


def phrase_string(phrase: str, *, rules: int) -> str:
    """A whole phrase as an encoder reads it."""
    return span_strings(phrase, [(0, len(phrase))], rules=rules)[0]


@dataclasses.dataclass(frozen=True)
class Cutter:
    """The functions above, with one model's settings."""

    config: WindowConfig

    def spans(self, text: str) -> list[Span]:
        return window_spans(text, **vars(self.config))

    def strings(self, text: str) -> list[str]:
        """The text's windows as an encoder reads them."""
        return span_strings(text, self.spans(text), rules=self.config.rules)

    def phrase(self, phrase: str) -> str:
        return phrase_string(phrase, rules=self.config.rules)


def token_windows(text: str, length: int) -> list[Span]:
    """Offsets of every run of `length` words and marks of punctuation. A shorter text is one window."""
    tokens = token_spans(blank_markup(text))
    lasts = tokens[length - 1 :] or tokens[-1:]
    return [(first[0], last[1]) for first, last in zip(tokens, lasts, strict=False)]
