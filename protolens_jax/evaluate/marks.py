"""Find in a text the phrases that a person marked as the reasons for its label."""

import re
from typing import Any

import numpy as np

from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.text.simple_markup import blank_markup
from protolens_jax.text.words import Span, token_spans


def _find_phrase(text: str, phrase: str) -> list[Span]:
    """Every place where `phrase` stands as whole tokens, in any letter case and spacing."""
    pattern = r"\s+".join(re.sub("['\u2019]", "['\u2019]", re.escape(piece)) for piece in phrase.split())
    inside = {at for start, end in token_spans(blank_markup(text)) for at in range(start + 1, end)}

    def splits_a_word(span: Span) -> bool:
        return any(edge in inside and text[edge].isalnum() for edge in span)

    for searched in (text, blank_markup(text)):
        found = [match.span() for match in re.finditer(pattern, searched, re.IGNORECASE)]
        whole = [span for span in found if not splits_a_word(span)]
        if whole:
            return whole
    return []


def _locate(text: str, mark: Any) -> list[Span]:
    match mark:
        case str():
            return _find_phrase(text, mark)
        case [int() | np.integer() as start, int() | np.integer() as end] if 0 <= start < end <= len(text):
            return [(int(start), int(end))]
    return []


def marked_spans(text: str, marks: Any, where: str) -> list[Span]:
    """Offsets of what a person marked. A mark is a phrase of `text`, or its `(start, end)`."""
    spans: list[Span] = []
    for mark in marks if isinstance(marks, list | tuple | np.ndarray) else [marks]:
        if isinstance(mark, np.ndarray):
            mark = mark.tolist()
        if is_blank(mark):
            continue
        found = _locate(text, mark)
        if not found:
            raise ProtoLensError(f"{where}: {mark!r} is neither whole words of its text nor (start, end) within it.")
        spans += found
    return spans
