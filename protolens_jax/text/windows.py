"""Cut a text into windows of whole words, and say what an encoder reads for each."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.config import WindowConfig
from protolens_jax.text import clauses, first_rules, sentences
from protolens_jax.text.emoji import spell_emoji
from protolens_jax.text.markup import rendered
from protolens_jax.text.ragged import runs, split
from protolens_jax.text.words import Span, Words, blank_markup, tidy, token_spans, word_spans

_BATCH_CHARACTERS = 1_000_000
_WRAPPED_HYPHEN = re.compile(r"(?<=\w)- (?=\w)")


class _Rules(NamedTuple):
    blank: Callable[[str], str]
    words: Callable[[str], list[Span]]
    all_words: Callable[[Sequence[str]], Words]
    clauses: Callable[..., tuple[np.ndarray, np.ndarray]]
    read: Callable[[str], str]


def _read(blanked: str) -> str:
    return _WRAPPED_HYPHEN.sub("-", tidy(spell_emoji(blanked)))


def _blank(text: str, *, rules: int) -> str:
    return without_markup(sentences.unwrapped(text), rules=rules)


def without_markup(text: str, *, rules: int) -> str:
    """`text` at the same length, with spaces for markup. From version 3 on, that is all that a browser hides."""
    return blank_markup(rendered(text) if rules >= 3 else text)


_RULES = {
    1: _Rules(blank_markup, word_spans, first_rules.all_words, first_rules.clauses, tidy),
    2: _Rules(functools.partial(_blank, rules=2), sentences.words, sentences.all_words, clauses.clauses, _read),
    3: _Rules(functools.partial(_blank, rules=3), sentences.words, sentences.all_words, clauses.clauses, _read),
}
"""By `windows.rules`. A saved model names its version, so a change to any cut needs a new one."""


def _slide(edges: np.ndarray, length: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Windows at most `stride` words apart, spread evenly from each of `edges` to the next."""
    spare = np.maximum(np.diff(edges) - length, 0)
    steps = -(-spare // stride)
    step, run = runs(np.zeros_like(steps), steps + 1)
    firsts = edges[run] + step * spare[run] // np.maximum(steps[run], 1)
    return firsts, np.minimum(firsts + length, edges[run + 1])


def words_of(text: str, *, rules: int) -> list[Span]:
    """Offsets of the words of `text`."""
    return _RULES[rules].words(_RULES[rules].blank(text))


def sentence_spans(text: str, *, rules: int) -> list[Span]:
    """Offsets of the sentences of `text`."""
    words = _RULES[rules].all_words([_RULES[rules].blank(text)])
    return list(
        zip(words.starts[words.sentences[:-1]].tolist(), words.ends[words.sentences[1:] - 1].tolist(), strict=True)
    )


def span_strings(text: str, spans: Sequence[Span], *, rules: int) -> list[str]:
    """What an encoder reads for each span: its characters, less markup."""
    version = _RULES[rules]
    blanked = version.blank(text)
    return [version.read(blanked[start:end]) for start, end in spans]


def phrase_string(phrase: str, *, rules: int) -> str:
    """A whole phrase as an encoder reads it."""
    return span_strings(phrase, [(0, len(phrase))], rules=rules)[0]


class Windows(NamedTuple):
    """The windows of many texts, end to end, as runs of `words`. Each text's lie from one of `edges` to the next."""

    words: Words
    firsts: np.ndarray
    stops: np.ndarray
    edges: np.ndarray

    @property
    def offsets(self) -> np.ndarray:
        """[windows, 2], each into its own text."""
        joined = np.column_stack([self.words.starts[self.firsts], self.words.ends[self.stops - 1]])
        return joined - np.repeat(self.words.text_starts[:-1], np.diff(self.edges))[:, None]


def batches(texts: Iterable[str], characters: int = _BATCH_CHARACTERS) -> Iterator[list[str]]:
    """Runs of texts that are worth cutting together."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text) + 1) >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@dataclasses.dataclass(frozen=True)
class Cutter:
    """Cuts with one model's settings. Many texts at once take far less time than one at a time."""

    config: WindowConfig

    def words(self, texts: Sequence[str]) -> Words:
        version = _RULES[self.config.rules]
        return version.all_words(list(map(version.blank, texts)))

    def cut(self, texts: Sequence[str]) -> Windows:
        """Windows of about `length` words that together cover every word.

        With a `stride` of 0 they are clauses, and do not overlap. `tight` clauses leave leading filler uncovered.
        Every run of `short` words is a window too, unless that is 0.
        """
        config, words = self.config, self.words(texts)
        edges = words.sentences if config.within_sentences else np.unique(words.texts)
        if config.stride:
            firsts, stops = _slide(edges, config.length, config.stride)
        else:
            firsts, stops = _RULES[config.rules].clauses(words, edges, config.length, tight=config.tight)
        if config.short:
            (more, their_stops), base = _slide(edges, config.short, 1), len(words.starts) + 1
            firsts, stops = np.divmod(np.union1d(firsts * base + stops, more * base + their_stops), base)
        return Windows(words, firsts, stops, np.searchsorted(firsts, words.texts))

    def whole(self, phrases: Sequence[str]) -> Windows:
        """Each phrase as one window. An empty one stands as a mark of punctuation."""
        words = self.words(phrases)
        if not (sizes := np.diff(words.texts)).all():
            words = self.words([phrase if size else "." for phrase, size in zip(phrases, sizes, strict=True)])
        return Windows(words, words.texts[:-1], words.texts[1:], np.arange(len(phrases) + 1))

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """Each text's windows, [T, 2]."""
        for windows in map(self.cut, batches(texts)):
            yield from split(windows.offsets, windows.edges)

    def spans(self, text: str) -> list[Span]:
        return [(start, end) for start, end in self.cut([text]).offsets.tolist()]

    def strings(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """Each text's windows as an encoder reads them."""
        for batch in batches(texts):
            for text, offsets in zip(batch, self.offsets(batch), strict=True):
                yield span_strings(text, offsets.tolist(), rules=self.config.rules)

    def phrase(self, phrase: str) -> str:
        return phrase_string(phrase, rules=self.config.rules)


def token_windows(text: str, length: int) -> list[Span]:
    """Offsets of every run of `length` words and marks of punctuation. A shorter text is one window."""
    tokens = token_spans(blank_markup(text))
    lasts = tokens[length - 1 :] or tokens[-1:]
    return [(first[0], last[1]) for first, last in zip(tokens, lasts, strict=False)]
