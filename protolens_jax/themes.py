"""Group a model's prototypes by subject. A theme is the prototypes of one subject and one class.

A model stores its prototypes' subjects and themes, so these stay the same through edits and updates.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from protolens_jax.runtime.explain.summary import theme_phrase
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.space import normalised, subject_part, unwhitened

_JOINS = 0.4
"""A new prototype joins a subject if it has this cosine with the subject's centre."""
_FEW_CLASSES = 5


class Theme(NamedTuple):
    """`theme` is the id of the prototype that led it when it was made, and `subject` likewise."""

    theme: int
    phrase: str
    label: Any
    subject: int


def _subjects(model: Model) -> np.ndarray:
    """With few classes, less what tells the classes apart, so that praise and complaints come together."""
    vectors, owners = unwhitened(subject_part(model.params["prototypes"], model.params), model.params), model.owners
    if len(model.classes) > _FEW_CLASSES or model.targets.several:
        return vectors
    means = {owner: vectors[owners == owner].mean(axis=0) * ((owners == owner).sum() > 8) for owner in set(owners)}
    return normalised(vectors - np.array([means[owner] for owner in owners]))


def _clusters(vectors: np.ndarray, n: int) -> np.ndarray:
    return fcluster(linkage(vectors, "ward"), n, "maxclust") if len(vectors) > 1 else np.ones(len(vectors), int)


def _lead(model: Model, vectors: np.ndarray, members: np.ndarray) -> int:
    """The place of the one that is most like the others, which count by how much they are used."""
    uses = np.array([(model.prototypes[at].n_texts or 0) + 1.0 for at in members])
    return int(members[(vectors[members] @ (uses @ vectors[members])).argmax()])


def with_themes(model: Model) -> Model:
    """`model` with a subject and a theme for each prototype that has none."""
    subjects, themes = (
        np.array([-1 if (x := getattr(p, name)) is None else x for p in model.prototypes])
        for name in ("subject", "theme")
    )
    vectors, owners, ids = _subjects(model), model.owners, np.array([prototype.id for prototype in model.prototypes])
    if len(old := np.unique(subjects[subjects >= 0])):
        cosines = vectors @ normalised(np.array([vectors[subjects == one].sum(axis=0) for one in old])).T
        joining = (subjects < 0) & (cosines.max(axis=1) >= _JOINS)
        subjects[joining] = old[cosines.argmax(axis=1)][joining]
    new = np.flatnonzero(subjects < 0)
    if len(model.classes) > _FEW_CLASSES:  # Each class is a subject already, and those that are alike come together.
        for owner in np.unique(owners[new]):
            own = owners == owner
            vectors[own], subjects[own] = normalised(vectors[own].sum(axis=0)), subjects[own].max()
        new = np.flatnonzero(subjects < 0)
    found, leading = _clusters(vectors[new], math.ceil(1.4 * len(new) ** 0.5)), _subjects(model)
    for number in np.unique(found):
        subjects[new[found == number]] = ids[_lead(model, leading, new[found == number])]
    for subject, owner in set(zip(subjects[themes < 0].tolist(), owners[themes < 0].tolist(), strict=True)):
        own = np.flatnonzero((subjects == subject) & (owners == owner))
        themes[own] = themes[own].max() if themes[own].max() >= 0 else ids[_lead(model, leading, own)]
    rows = zip(model.prototypes, subjects.tolist(), themes.tolist(), strict=True)
    return dataclasses.replace(model, prototypes=tuple(dataclasses.replace(p, subject=s, theme=t) for p, s, t in rows))


def themes_of(model: Model) -> tuple[list[Theme], np.ndarray]:
    """The themes, and each prototype's place among them. A name that a user gave to a prototype names its theme."""
    prototypes, themes = with_themes(model).prototypes, []
    numbers, places = np.unique([prototype.theme or 0 for prototype in prototypes], return_inverse=True)
    for number in numbers.tolist():
        own = [prototype for prototype in prototypes if prototype.theme == number]
        phrase = theme_phrase(number, [(one.id, one.name, one.phrase, one.n_texts) for one in own])
        themes.append(Theme(number, phrase, model.classes[own[0].owner].item(), own[0].subject or 0))
    return themes, places
