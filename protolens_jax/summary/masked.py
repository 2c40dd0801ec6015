"""The one way by which a summary takes words from its texts, so that none of them is a personal detail."""

from collections.abc import Sequence

from protolens_jax.data.masking import find_all_details
from protolens_jax.text.details import PersonalDetail, masked


class MaskedTexts:
    """Gives any parts of the `texts`, masked. A text is searched only once, and only if it is quoted."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._details: dict[int, list[PersonalDetail]] = {}

    def details(self, rows: Sequence[int]) -> list[list[PersonalDetail]]:
        new = sorted({row for row in rows if row not in self._details})
        self._details.update(zip(new, find_all_details(self._texts[row] for row in new), strict=True))
        return [self._details[row] for row in rows]

    def parts(self, rows: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> list[str]:
        parts = zip(rows, self.details(rows), starts, ends, strict=True)
        return [masked(self._texts[row], details, start, end) for row, details, start, end in parts]

    def wholes(self, rows: Sequence[int]) -> list[str]:
        return self.parts(rows, [0] * len(rows), [len(self._texts[row]) for row in rows])
