"""The cutters for versions 1 to 4 of the rules.

Stored models depend on every cut here, so none may change. A wheel copies this file.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ..text import traits
from ..text.clauses import Gaps, clause_cuts
from ..text.cutter import Cutter, spelled_out
from ..text.layout import itemised, unwrapped
from ..text.markup import NOT_A_TAG, TAG_FLAGS, TAG_NAMES, TAG_VALUE, rendered
from ..text.simple_markup import blank_markup
from ..text.traits import has
from ..text.windows import sliding_windows
from ..text.words import Span, Words, tidy, word_spans
from .first_rules import find_clauses_by_rules_1, find_words_by_rules_1
from .quotes import quoted_by_rules_4


@functools.cache
def _tags_of_rules_3() -> re.Pattern[str]:
    return re.compile(
        rf"<(?:{NOT_A_TAG}|(?P<closing>/?)(?P<name>{TAG_NAMES})"
        rf"(?P<attributes>(?:\s++(?>[\w:.-]++{TAG_VALUE}|(?:{TAG_FLAGS})(?=[\s/>]))){{0,64}}+)\s*+/?>)",
        re.IGNORECASE,
    )


def _skip_filler(gaps: Gaps, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Move each run's start past all filler, such as "and it was". A word in capitals, like "IT", is none."""
    starts = firsts.copy()
    going = np.arange(len(firsts))
    skipped = 0
    while len(going):
        at = firsts[going] + skipped
        word = gaps.word[at]
        is_a_linking_be = has(word, traits.BE) & ~has(gaps.before[at], traits.CONJUNCTION) & (skipped > 0)
        opens_an_amount = has(word, traits.ARTICLE_A) & has(gaps.after[at], traits.AMOUNT)
        is_filler = (has(word, traits.FILLER) | is_a_linking_be) & has(word, traits.AS_WRITTEN) & ~opens_an_amount
        starts[going[~is_filler]] = at[~is_filler]
        going = going[is_filler & (at + 1 < stops[going])]
        skipped += 1
    return starts


class FourthRulesCutter(Cutter):
    """Version 4 of the rules. It takes more for quoted mail, and does not know ">" as a bullet."""

    def quotes(self, text: str) -> list[Span]:
        return quoted_by_rules_4(text)

    def _itemised(self, text: str) -> str:
        return itemised(text)


class EarlierCutter(Cutter):
    """Versions 2 and 3 of the rules. They know no lists and no quoted mail, and version 2 knows little HTML."""

    inner_dot: ClassVar[str] = r"\.(?!\p{Lu}\p{Ll}|I[\s'\u2019])"

    def quotes(self, text: str) -> list[Span]:
        return []

    def without_markup(self, text: str) -> str:
        return blank_markup(rendered(text, _tags_of_rules_3()) if self.rules == 3 else text)

    def blanked(self, text: str) -> str:
        return self.without_markup(unwrapped(text))

    def _read(self, blanked: str) -> str:
        return spelled_out(blanked)

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = Gaps(words.traits, edges)
        cuts = clause_cuts(gaps, edges, self.length, tight=self.tight)
        firsts, stops = cuts[:-1], cuts[1:]
        if self.tight:
            firsts = _skip_filler(gaps, firsts, stops)
        return firsts, stops

    def _short_windows(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return sliding_windows(edges, self.short, 1)


class FirstRulesCutter(EarlierCutter):
    """Version 1 of the rules, which `first_rules.py` applies."""

    def blanked(self, text: str) -> str:
        return self.without_markup(text)

    def _read(self, blanked: str) -> str:
        return tidy(blanked)

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return find_clauses_by_rules_1(words, edges, self.length, tight=self.tight)

    def words(self, texts: Sequence[str]) -> Words:
        return find_words_by_rules_1(list(map(self.blanked, texts)))

    def word_spans(self, text: str) -> list[Span]:
        return word_spans(self.blanked(text))


def cutter_type_of(rules: int) -> type[Cutter]:
    earlier = {1: FirstRulesCutter, 2: EarlierCutter, 3: EarlierCutter, 4: FourthRulesCutter}
    return earlier.get(rules, Cutter)


def cutter_of(windows: Mapping[str, Any]) -> Cutter:
    """Make the cutter for a model's `windows.*` settings, in whichever version of the rules they name."""
    return cutter_type_of(windows["rules"])(**windows)
