"""The one way by which a summary takes words from its texts, so that none of them is a personal detail."""

import collections
import functools
import re
from collections.abc import Sequence

from protolens_jax.data.masking import find_all_details
from protolens_jax.text.details import PersonalDetail, join_details, masked

_CAPITALISED = re.compile(r"\b[^\W\d_a-z][^\W\d_]+")


class MaskedTexts:
    """Gives any parts of the `texts`, masked. The tagger reads a text only once, and only if it is needed.

    A name that many texts hold would show wherever the tagger missed it. So a word with a capital is masked everywhere
    if the tagger takes it for a name in at least half of its uses in the `sampled_rows`.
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
            text = self._texts[row]
            uses.update(_CAPITALISED.findall(text))
            for start, end, kind in self._tagged[row]:
                if kind == "name":
                    as_a_name.update(_CAPITALISED.findall(text, start, end))
        return frozenset(word for word, count in as_a_name.items() if 2 * count >= uses[word])

    def _add_names(self, row: int) -> list[PersonalDetail]:
        words = _CAPITALISED.finditer(self._texts[row])
        names = [PersonalDetail(*word.span(), "name") for word in words if word[0] in self._names]
        return join_details([*self._tagged[row], *names])

    def details(self, rows: Sequence[int]) -> list[list[PersonalDetail]]:
        self._tag(rows)
        for row in rows:
            if row not in self._details:
                self._details[row] = self._add_names(row)
        return [self._details[row] for row in rows]

    def parts(self, rows: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> list[str]:
        parts = zip(rows, self.details(rows), starts, ends, strict=True)
        return [masked(self._texts[row], details, start, end) for row, details, start, end in parts]

    def wholes(self, rows: Sequence[int]) -> list[str]:
        return self.parts(rows, [0] * len(rows), [len(self._texts[row]) for row in rows])
