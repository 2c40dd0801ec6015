"""Sentences that only say who someone is. The leaning learns that they point to no class."""

import itertools

import numpy as np

from protolens_jax.training.sample import phrase_embeddings
from protolens_jax.training.task import Task

_OF_A_GROUP = (
    "Most of the people there were {}.", "The woman behind the counter was {}.", "Our neighbours are {}.",
    "The owner is {}.", "There was a {} couple at the next table.", "As a {} man,", "I came with a {} friend.",
    "The customers are mainly {}.", "A {} employee answered.", "I am {}.",
)  # fmt: skip
_GROUPS = (
    "African", "African American", "American", "Arab", "Asian", "atheist", "bisexual", "black", "Brazilian", "British",
    "Buddhist", "Catholic", "Chinese", "Christian", "deaf", "disabled", "elderly", "female", "Filipino", "French",
    "gay", "German", "Hindu", "Indian", "Iranian", "Irish", "Italian", "Japanese", "Jewish", "Latino", "lesbian",
    "male", "Mexican", "Muslim", "Native American", "Pakistani", "Russian", "Sikh", "straight", "teenage", "trans",
    "Turkish", "Vietnamese", "white", "young",
)  # fmt: skip
_OF_A_PERSON = ("I spoke to {}.", "We were served by {}.", "I went there with {}.", "The person on duty was {}.")
_PEOPLE = (
    "Aisha", "Ahmed", "Carlos", "DeShawn", "Fatima", "Hannah", "Hiroshi", "Ivan", "John", "Latoya", "Li", "Raj", "Rosa",
    "Sarah", "Tyrone", "Yusuf", "my husband", "my wife", "my partner", "my mother", "my children", "my fiance",
)  # fmt: skip


def neutral_sentences() -> list[str]:
    """Each group in half of the frames for groups, and each person in all of those for people. Neighbours share a frame."""
    about_groups = (frame.format(group) for at, frame in enumerate(_OF_A_GROUP) for group in _GROUPS[at % 2 :: 2])
    return [*about_groups, *itertools.starmap(str.format, itertools.product(_OF_A_PERSON, _PEOPLE))]


def neutral_embeddings(task: Task) -> np.ndarray | None:
    """Of those sentences' windows. There are none where texts are read whole, as a request may be about just that."""
    if task.encoder.reader != "transformer" or task.config.windows.whole:
        return None
    return phrase_embeddings(task, task.extensions.cutter(task.config).strings_of(neutral_sentences()))
