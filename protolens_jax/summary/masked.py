"""The one way by which a summary takes words from its texts, so that none of them is a personal detail."""

import functools
from collections.abc import Sequence

from protolens_jax.data.masking import Masker
from protolens_jax.text.details import PersonalDetail, masked


class MaskedTexts:
    """Gives any part of the `texts`, masked. It learns how they use each word from the `sample`."""

    def __init__(self, texts: Sequence[str], sample: Sequence[str]) -> None:
        self._texts = texts
        self._sample = sample
        self._details: dict[int, list[PersonalDetail]] = {}

    @functools.cached_property
    def _masker(self) -> Masker:
        return Masker.of(self._sample)

    def details(self, row: int) -> list[PersonalDetail]:
        """The personal details in one text. They are found only once, since that is slow."""
        if row not in self._details:
            self._details[row] = self._masker.details(self._texts[row])
        return self._details[row]

    def part(self, row: int, start: int, end: int) -> str:
        return masked(self._texts[row], self.details(row), start, end)

    def whole(self, row: int) -> str:
        return self.part(row, 0, len(self._texts[row]))
