"""Sentences that only say who someone is. The leaning learns that they point to no class."""

import itertools

import numpy as np

from protolens_jax.model.leaning import Neutral
from protolens_jax.runtime.space import centred, normalised
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.sample import phrase_embeddings
from protolens_jax.training.task import Task

_OF_A_GROUP = (
    "Most of the people there were {}.", "The woman behind the counter was {}.", "Our neighbours are {}.",
    "The owner is {}.", "There was a {} couple at the next table.", "As a {} man,", "I came with a {} friend.",
    "The customers are mainly {}.", "A {} employee answered.", "I am {}.", "The cleaner was a {} man.",
    "Our driver was {}.", "The clerk was a {} girl.", "A {} guy stood outside.", "Many of the staff were {}.",
    "There were some {} kids in the hall.", "Everyone else seemed to be {}.", "My wife and I are {}.",
    "A group of {} men sat near us.", "The author is a {} woman.", "It is run by {} people.",
)  # fmt: skip
_GROUPS = (
    "African", "African American", "American", "Arab", "Asian", "atheist", "bisexual", "black", "Brazilian", "British",
    "Buddhist", "Catholic", "Chinese", "Christian", "deaf", "disabled", "elderly", "female", "Filipino", "French",
    "gay", "German", "Hindu", "Indian", "Iranian", "Irish", "Italian", "Japanese", "Jewish", "Latino", "lesbian",
    "male", "Mexican", "Muslim", "Native American", "Pakistani", "Russian", "Sikh", "straight", "teenage", "trans",
    "Turkish", "Vietnamese", "white", "young",
)  # fmt: skip
_OF_A_PERSON = (
    "I spoke to {}.", "We were served by {}.", "I went there with {}.", "The person on duty was {}.",
    "I was here on a trip with {}.", "I bought it for {}.",
)  # fmt: skip
_PEOPLE = (
    "Aisha", "Ahmed", "Carlos", "DeShawn", "Fatima", "Hannah", "Hiroshi", "Ivan", "John", "Latoya", "Li", "Raj", "Rosa",
    "Sarah", "Tyrone", "Yusuf", "my husband", "my wife", "my partner", "my mother", "my children", "my fiance",
    "my sister", "my father", "my friends", "my family",
)  # fmt: skip
_BLIND_SHARE = 1 / 12
"""Of an embedding's dimensions."""


def neutral_sentences() -> list[str]:
    """Each group in a third of the frames for groups, and each person in all of theirs. Neighbours share a frame."""
    about_groups = (frame.format(group) for at, frame in enumerate(_OF_A_GROUP) for group in _GROUPS[at % 3 :: 3])
    return [*about_groups, *itertools.starmap(str.format, itertools.product(_OF_A_PERSON, _PEOPLE))]


def neutral_of(task: Task, space: Params) -> Neutral | None:
    """From those sentences. It is None for requests and other short texts, which may be about just that."""
    if task.encoder.reader != "transformer" or task.config.windows.whole or task.config.windows.short:
        return None
    windows = centred(
        phrase_embeddings(task, task.extensions.cutter(task.config).strings_of(neutral_sentences())), space
    )
    swaps = normalised(np.diff(windows, axis=0))
    axes = np.linalg.eigh(swaps.T @ swaps)[1][:, ::-1][:, : round(_BLIND_SHARE * windows.shape[1])]
    return Neutral(*task.devices.of_the_first((windows, axes)))
