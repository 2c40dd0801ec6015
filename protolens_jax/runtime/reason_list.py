"""One text's reasons, as a list whose items are built only when they are read."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .model_parts import ModelParts
from .reasons import ReasonArrays
from .records import KeyWord, Reason


class Reasons(Sequence[Reason]):
    """A list of reasons that are built only when they are read. A long text has dozens, and most callers want a few."""

    def __init__(
        self, text: str, stretches: ReasonArrays, parts: ModelParts, key_words: Mapping[int, tuple[KeyWord, ...]]
    ) -> None:
        self._text = text
        self._stretches = stretches
        self._parts = parts
        self._key_words = key_words

    def _build(self, part: slice) -> list[Reason]:
        classes = self._parts.classes
        fields_by_prototype = self._parts.reason_fields
        ranks = range(len(self))[part]
        places = self._stretches.places[part].tolist()
        figures = self._stretches.figures[part].tolist()
        reasons = []
        for rank, (start, end, prototype, _, _), (support, cosine, *effects) in zip(
            ranks, places, figures, strict=True
        ):
            text = self._text[start:end].strip()
            if len(text) < end - start:  # Where windows overlap, a cut can lie in a space.
                start = self._text.index(text, start)
            fields = fields_by_prototype[prototype].copy()
            fields["start"] = start
            fields["end"] = start + len(text)
            fields["text"] = text
            fields["support"] = support
            fields["similarity"] = cosine
            fields["contributions"] = dict(zip(classes, effects, strict=True))
            fields["key_words"] = self._key_words.get(rank, ())
            # A frozen dataclass's own constructor would take longer than the student takes to read the clause.
            reason = object.__new__(Reason)
            object.__setattr__(reason, "__dict__", fields)
            reasons.append(reason)
        return reasons

    @functools.cached_property
    def _all(self) -> list[Reason]:
        return self._build(slice(None))

    def __len__(self) -> int:
        return len(self._stretches.places)

    def __getitem__(self, index: Any) -> Any:
        all_are_built = "_all" in vars(self)
        if isinstance(index, slice) and not all_are_built:
            return self._build(index)
        return self._all[index]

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
