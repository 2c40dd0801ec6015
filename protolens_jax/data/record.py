"""One row of a table, with its text."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from protolens_jax.data.writing import Styled


class Record(NamedTuple):
    number: int
    text: str
    cells: Sequence[Any]
    formats: Sequence[str] = ()

    def styled(self) -> list[Any]:
        """The cells, with a workbook's number formats."""
        pairs = itertools.zip_longest(self.cells, self.formats, fillvalue="General")
        return [cell if style == "General" else Styled(cell, style) for cell, style in pairs]

    def extended(self, more: Sequence[Any], *, styled: bool) -> "Record":
        """Put `more` cells after its own, which are `styled` if so asked."""
        return Record(self.number, self.text, [*(self.styled() if styled else self.cells), *more])
