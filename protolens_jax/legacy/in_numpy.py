"""What earlier models need of the runtime: their cutters, their spaces and their form of vocabulary.

Stored models depend on every number here, so none may change. A wheel copies this file.
"""

import dataclasses
import math
import re
from typing import Any

import numpy as np

from ..runtime.arithmetic import dense, gelu, normalised
from ..runtime.model import Model
from ..runtime.space import Space, centred, class_probabilities, subjects_of
from ..runtime.tensors import Params
from ..runtime.training_words import CHARACTERS_COMPARED, TrainingVocabulary
from .cutters import cutter_of


class _ResidualSpace(Space):
    """Format 3 adds an MLP's output to the centred embedding."""

    def _vectors(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        x = centred(embeddings, params)
        adapter = params["adapter"]
        scale = math.sqrt(x.shape[-1])
        hidden = gelu(dense(x * scale, adapter["expand"]))
        return normalised(x + dense(hidden, adapter["contract"]) / scale)


class _AdditiveSpace(Space):
    """In format 4, a neutral window's subject has the same coordinates as any other's."""

    def _vectors(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        x = centred(embeddings, params)
        leanings = class_probabilities(embeddings, params)
        share = params["constants"]["class_share"]
        subjects = np.sqrt(1 - share * leanings.sum(axis=1, keepdims=True)) * subjects_of(x, params)
        return np.hstack([subjects, np.sqrt(share * leanings)])

    def subjects(self, vectors: np.ndarray, params: Params) -> np.ndarray:
        return normalised(vectors[:, : params["whitening"].shape[1]] if "whitening" in params else vectors)

    def as_prototypes(self, vectors: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
        return vectors


class _VocabularyOfFormat3(TrainingVocabulary):
    """It counts numbers as words, and reads markup as text."""

    def _words_of(self, text: str) -> set[str]:
        return set(re.findall(r"\b\w{1,5}|[\u2600-\U0001faff]", text[:CHARACTERS_COMPARED].lower()))


def with_old_runtime(model: Model) -> Model:
    """Give a model the cutter, the space and the vocabulary that it was trained with."""
    space = Space()
    if model.settings.get("model.residual"):
        space = _ResidualSpace()
    elif model.settings.get("model.additive"):
        space = _AdditiveSpace()
    provenance = model.provenance
    if provenance.vocabulary is not None and provenance.vocabulary.usual is None:
        provenance = dataclasses.replace(provenance, vocabulary=_VocabularyOfFormat3(*provenance.vocabulary))
    return dataclasses.replace(model, cutter=cutter_of(vars(model.cutter)), space=space, provenance=provenance)
