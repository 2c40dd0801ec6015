"""The one way by which a summary takes words from its texts, so that none of them is a personal detail."""

import collections
import functools
import re
from collections.abc import Sequence

from protolens_jax.data.masking import find_all_details
from protolens_jax.data.rare_words import common_english_words
from protolens_jax.text.details import PersonalDetail, join_details, masked
from protolens_jax.text.markup import FILL, rendered
from protolens_jax.text.words import without_surrogates

_WORD = re.compile(rf"[^\W\d_](?:[^\W\d_]|{FILL})+")
_USES_OF_A_NAME = 3
"""A word is a name if the tagger takes it for one in at least one of this many uses."""


def _spelling(word: str) -> str:
    return word.replace(FILL, "").casefold()


def _spellings_in(text: str) -> list[str]:
    return [_spelling(word) for word in _WORD.findall(text)]


class MaskedTexts:
    """Gives any parts of the `texts`, masked. The tagger reads a text only once, and only if it is needed.

    A name that many texts hold would show wherever the tagger missed it. So a word that it often takes for a name in
    the `sampled_rows` is masked everywhere, in any letter case. A common English word must be taken for one twice.
    """

    def __init__(self, texts: Sequence[str], sampled_rows: Sequence[int]) -> None:
        self._texts = texts
        self._sampled_rows = sampled_rows
        self._tagged: dict[int, list[PersonalDetail]] = {}
        self._details: dict[int, list[PersonalDetail]] = {}

    def _tag(self, rows: Sequence[int]) -> None:
        new = sorted({row for row in rows if row not in self._tagged})
        self._tagged.update(zip(new, find_all_details(self._texts[row] for row in new), strict=True))

    @functools.cached_property
    def _names(self) -> frozenset[str]:
        self._tag(self._sampled_rows)
        uses = collections.Counter[str]()
        as_a_name = collections.Counter[str]()
        for row in self._sampled_rows:
            shown = rendered(self._texts[row])
            uses.update(_spellings_in(shown))
            for start, end, kind in self._tagged[row]:
                if kind == "name":
                    as_a_name.update(_spellings_in(shown[start:end]))
        common = set(common_english_words())
        return frozenset(
            word
            for word, count in as_a_name.items()
            if _USES_OF_A_NAME * count >= uses[word] and (count > 1 or word not in common)
        )

    def _add_names(self, row: int) -> list[PersonalDetail]:
        words = _WORD.finditer(rendered(self._texts[row]))
        names = [PersonalDetail(*word.span(), "name") for word in words if _spelling(word[0]) in self._names]
        return join_details([*self._tagged[row], *names])

    def details(self, rows: Sequence[int]) -> list[list[PersonalDetail]]:
        self._tag(rows)
        for row in rows:
            if row not in self._details:
                self._details[row] = self._add_names(row)
        return [self._details[row] for row in rows]

    def parts(self, rows: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> list[str]:
        parts = zip(rows, self.details(rows), starts, ends, strict=True)
        return [without_surrogates(masked(self._texts[row], details, start, end)) for row, details, start, end in parts]

    def wholes(self, rows: Sequence[int]) -> list[str]:
        return self.parts(rows, [0] * len(rows), [len(self._texts[row]) for row in rows])
