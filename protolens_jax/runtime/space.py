"""From an encoder's embeddings to unit vectors in the prototypes' space. It is `model/space.py` in NumPy."""

import math

import numpy as np

from .arithmetic import dense, gelu, normalised
from .moods import guide_leaning, is_flattened, reader_verdicts
from .tensors import Params

_AGREEMENT = 0.5
"""The model takes a phrase for a class if its leaning to it is at least this."""


def centred(embeddings: np.ndarray, params: Params) -> np.ndarray:
    return normalised(normalised(embeddings.astype(np.float32)) - params["centre"])


def subjects_of(x: np.ndarray, params: Params) -> np.ndarray:
    """The whitened subjects of `centred` embeddings."""
    return normalised(x @ params["whitening"])


def class_probabilities(embeddings: np.ndarray, params: Params) -> np.ndarray:
    """Give each embedding's leaning: each class's probability, and what is left is neutral."""
    x = centred(embeddings, params)
    layers = params["leaning"]
    hidden = gelu(dense(x * math.sqrt(x.shape[-1]), layers["hidden"]))
    logits = dense(hidden, layers["classes"])
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    leanings = odds / odds.sum(axis=1, keepdims=True)
    if "reader" in params:
        verdicts = reader_verdicts(normalised(embeddings.astype(np.float32)), params["reader"])
        leanings = guide_leaning(leanings, verdicts, params["reader"])
    return leanings[:, :-1]


class Space:
    """The space in which windows are compared with prototypes. `model/space.py` gives its formula.

    A model that was trained with `model.adapter=false` has no "centre", and compares the embeddings themselves.
    """

    def place(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        """Turn an encoder's embeddings into unit vectors of this space. It is `Network.embed` in NumPy."""
        if "centre" not in params:
            return normalised(embeddings.astype(np.float32))
        vectors = self._vectors(embeddings, params)
        return np.pad(vectors, ((0, 0), (0, params["prototypes"].shape[1] - vectors.shape[1])))

    def _vectors(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        leanings = class_probabilities(embeddings, params)
        subjects = subjects_of(centred(embeddings, params), params)
        share = params["constants"]["class_share"]
        leaning = leanings.sum(axis=1, keepdims=True)
        mentions = np.sqrt(np.maximum(1 - leaning, 0)) * subjects
        return np.hstack([np.sqrt((1 - share) * leaning) * subjects, mentions, np.sqrt(share * leanings)])

    def subjects(self, vectors: np.ndarray, params: Params) -> np.ndarray:
        """Take from each vector the part that says what it is about."""
        if "whitening" not in params:
            return normalised(vectors)
        width = params["whitening"].shape[1]
        return normalised(vectors[:, :width] + vectors[:, width : 2 * width])

    def as_prototypes(
        self,
        vectors: np.ndarray,
        owners: np.ndarray,
        typed: np.ndarray,
        params: Params,
        *,
        one_label_each: bool = False,
    ) -> np.ndarray:
        """Make the prototypes of phrases that have these `vectors`, and whose classes are `owners`.

        A `typed` phrase loses its leaning to other classes than its own. Otherwise one that the model misreads would
        match every window of the class that it is taken for.

        With `one_label_each`, every other phrase leans wholly to its own label. A phrase often has several, and would
        otherwise match windows that have only the others, which costs three points of F1 on NLU++.

        So does a phrase whose leaning was flattened, or it would match mere mentions, and the strongest phrases would
        take the others' windows. Only a typed one that the model does not take for its class is left as above.
        """
        if "whitening" not in params:
            return vectors
        first_class = 2 * params["whitening"].shape[1]
        axes = np.arange(vectors.shape[1])
        is_own_class = axes == first_class + owners[:, None]
        if_typed = normalised(vectors * ((axes < first_class) | is_own_class))
        if is_flattened(params):
            own_leanings = leanings_of(vectors, params)[np.arange(len(owners)), owners]
            typed = typed & (own_leanings < _AGREEMENT)
        if one_label_each or is_flattened(params):
            share = params["constants"]["class_share"]
            subjects = self.subjects(vectors, params)
            vectors = np.pad(np.sqrt(1 - share) * subjects, ((0, 0), (0, len(axes) - subjects.shape[1])))
            vectors += np.sqrt(share) * is_own_class
        return np.where(typed[:, None], if_typed, vectors)


def leanings_of(vectors: np.ndarray, params: Params) -> np.ndarray:
    """Take from each vector of the `Space` its leaning to each class, [W, C]."""
    first_class = 2 * params["whitening"].shape[1]
    roots = vectors[:, first_class : first_class + params["owners"].shape[1]]
    return np.square(roots) / params["constants"]["class_share"]
