"""An explanation's reasons, which become objects only when they are read."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..records import KeyWord, Reason
from .catalogue import Catalogue
from .terms import Stretches


class Reasons(Sequence[Reason]):
    """It reads, compares and adds like a list. A long text has dozens, and most callers want the first few."""

    def __init__(
        self, text: str, stretches: Stretches, catalogue: Catalogue, key_words: Mapping[int, tuple[KeyWord, ...]]
    ) -> None:
        self._text, self._stretches, self._catalogue, self._key_words = text, stretches, catalogue, key_words

    def _made(self, part: slice) -> list[Reason]:
        whole, classes, shown, reasons = self._text, self._catalogue.classes, self._catalogue.reason_fields, []
        rows = zip(self._stretches.places[part].tolist(), self._stretches.figures[part].tolist(), strict=True)
        for (start, end, prototype, _, _), (support, cosine, *effects) in rows:
            if len(text := whole[start:end].strip()) < end - start:  # Where windows overlap, a cut can lie in a space.
                start = whole.index(text, start)
            fields = shown[prototype].copy()
            fields["start"], fields["end"], fields["text"] = start, start + len(text), text
            fields["support"], fields["similarity"] = support, cosine
            fields["contributions"] = dict(zip(classes, effects, strict=True))
            # A frozen dataclass's own constructor would take longer than the student takes to read the clause.
            object.__setattr__(reason := object.__new__(Reason), "__dict__", fields)
            reasons.append(reason)
        for at, reason in zip(range(len(self))[part] if self._key_words else (), reasons, strict=False):
            vars(reason)["key_words"] = self._key_words.get(at, ())
        return reasons

    @functools.cached_property
    def _all(self) -> list[Reason]:
        return self._made(slice(None))

    def __len__(self) -> int:
        return len(self._stretches.places)

    def __getitem__(self, index: Any) -> Any:
        return self._made(index) if isinstance(index, slice) and "_all" not in vars(self) else self._all[index]

    def __iter__(self) -> Iterator[Reason]:
        return iter(self._all)

    def __eq__(self, other: object) -> bool:
        return self._all == (other._all if isinstance(other, Reasons) else other)

    def __add__(self, other: Sequence[Reason]) -> list[Reason]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Reason]) -> list[Reason]:
        return [*other, *self]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._all,)

    def __repr__(self) -> str:
        return repr(self._all)
