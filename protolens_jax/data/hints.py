"""What a model can learn from besides labelled rows: the classes' names and descriptions, and unlabelled texts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.labels import label_key
from protolens_jax.data.masking import mask
from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.inputs import as_texts, is_blank

_LONGEST_DESCRIPTION = 1000
"""A description is read as one window, so it is limited to this many characters."""
_SAYS_NOTHING = frozenset(
    "class label category cat topic group type intent tag code level yes no true false other others misc none "  # noqa: SIM905
    "miscellaneous unknown general default".split()
)


class Hints(NamedTuple):
    """What a model can learn from besides labelled rows: texts with no label, and sentences that describe a class."""

    unlabelled: Sequence[str] = ()
    descriptions: Mapping[Any, Sequence[str]] = {}


NO_HINTS = Hints()


def _check_sentences(name: Any, given: Any) -> list[str]:
    sentences = list(given) if isinstance(given, list | tuple) else [given]
    all_have_words = all(isinstance(one, str) and re.search(r"\w", one) for one in sentences)
    if not (sentences and all_have_words):
        raise ProtoLensError(
            f"The description of {name!r} is empty, or is not text. Write a sentence, or leave it out."
        )
    if max(map(len, sentences)) > _LONGEST_DESCRIPTION:
        raise ProtoLensError(f"A description of {name!r} has over {_LONGEST_DESCRIPTION:,} characters. Split it up.")
    return [mask(sentence.strip()) for sentence in sentences]


def as_hints(unlabelled: Any, descriptions: Any) -> Hints:
    """Check the unlabelled texts and the descriptions that Python code gave."""
    if descriptions is not None and not hasattr(descriptions, "items"):
        raise ProtoLensError("descriptions must be a dict from each class to a sentence, or to a list of them.")
    given = {} if descriptions is None else descriptions
    texts = [] if unlabelled is None else [text for text in as_texts(unlabelled) if not is_blank(text)]
    return Hints(texts, {name: _check_sentences(name, own) for name, own in given.items()})


def check_described_classes(descriptions: Mapping[Any, Sequence[str]], classes: np.ndarray) -> None:
    """Refuse a description of something that is not one of the `classes`."""
    known = {label_key(name) for name in classes.tolist()}
    if unknown := [name for name in descriptions if label_key(name) not in known]:
        raise ProtoLensError(
            f"There are descriptions of {listing(unknown)}, but the classes are {listing(classes.tolist())}. Correct "
            "the name, give the class a row, or train on from a model that has it."
        )


def description_phrases(descriptions: Mapping[Any, Sequence[str]], classes: np.ndarray) -> list[tuple[str, int]]:
    """Give each sentence, with the number of its class."""
    places = {label_key(name): at for at, name in enumerate(classes.tolist())}
    return [(sentence, places[label_key(name)]) for name, own in descriptions.items() for sentence in own]


def _means_something(word: str) -> bool:
    return word.isalpha() and len(word.encode()) > 2 and word not in _SAYS_NOTHING


def class_name_phrases(classes: np.ndarray) -> list[tuple[str, int]]:
    """Each name that means something, in words, with the number of its class."""
    found = []
    for at, name in enumerate(classes.tolist()):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name if isinstance(name, str) else "")
        words = spaced.lower().split()
        if any(map(_means_something, words)):
            found.append((mask(" ".join(words)), at))
    return found
