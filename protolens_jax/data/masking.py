"""Mask personal details, so that they stay out of what a model stores and what a summary quotes.

The tagger finds people's names and street addresses. Patterns find what has a fixed form, such as a mail address.
"""

from collections.abc import Iterable, Iterator

from protolens_jax.tagger.tagger import shipped_tagger
from protolens_jax.text.chunks import batches
from protolens_jax.text.details import PersonalDetail, details_by_form, join_details, masked
from protolens_jax.text.markup import rendered


def find_all_details(texts: Iterable[str]) -> Iterator[list[PersonalDetail]]:
    """Find each text's personal details, in order and apart. Many texts at once are far faster than one at a time."""
    for some in batches(texts):
        shown = [rendered(text) for text in some]
        for text, own, tagged in zip(some, shown, shipped_tagger().find_details(shown), strict=True):
            yield join_details([*details_by_form(text, own), *tagged])


def find_details(text: str) -> list[PersonalDetail]:
    (details,) = find_all_details([text])
    return details


def mask(text: str) -> str:
    return masked(text, find_details(text), 0, len(text))
