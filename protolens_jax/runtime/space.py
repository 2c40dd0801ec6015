"""From an encoder's embeddings to unit vectors in the prototypes' space: `Network.embed` in NumPy."""

import math

import numpy as np

from .tensors import Params


def normalised(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.einsum("...d,...d->...", x, x) + np.float32(1e-12))[..., None]


def dense(x: np.ndarray, layer: Params) -> np.ndarray:
    return x @ layer["kernel"] + layer["bias"]


def gelu(x: np.ndarray) -> np.ndarray:
    return x * (0.5 + 0.5 * np.tanh(x * (math.sqrt(2 / math.pi) * (1 + 0.044715 * x * x))))


def centred(embeddings: np.ndarray, params: Params) -> np.ndarray:
    return normalised(normalised(embeddings.astype(np.float32)) - params["centre"])


def subjects_of(x: np.ndarray, params: Params) -> np.ndarray:
    """The whitened subjects of `centred` embeddings."""
    return normalised(x @ params["whitening"])


def leanings_of(x: np.ndarray, params: Params) -> np.ndarray:
    """[N, C]: how far each `centred` embedding leans to each class. What is left of one is neutral."""
    layers = params["leaning"]
    logits = dense(gelu(dense(x * math.sqrt(x.shape[-1]), layers["hidden"])), layers["classes"])
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds[:, :-1] / odds.sum(axis=1, keepdims=True)


def placed(embeddings: np.ndarray, params: Params) -> np.ndarray:
    if "centre" not in params:
        return normalised(embeddings.astype(np.float32))
    x = centred(embeddings, params)
    if "adapter" in params:  # Format 3 has a residual MLP.
        adapter, scale = params["adapter"], math.sqrt(x.shape[-1])
        return normalised(x + dense(gelu(dense(x * scale, adapter["expand"])), adapter["contract"]) / scale)
    leanings, subjects, share = leanings_of(x, params), subjects_of(x, params), params["constants"]["class_share"]
    leaning = leanings.sum(axis=1, keepdims=True)
    if params["constants"]["mentions_apart"]:
        mentions = np.sqrt(np.maximum(1 - leaning, 0)) * subjects
        vectors = np.hstack([np.sqrt((1 - share) * leaning) * subjects, mentions, np.sqrt(share * leanings)])
    else:
        vectors = np.hstack([np.sqrt(1 - share * leaning) * subjects, np.sqrt(share * leanings)])
    return np.pad(vectors, ((0, 0), (0, params["prototypes"].shape[1] - vectors.shape[1])))


def subject_part(vectors: np.ndarray, params: Params) -> np.ndarray:
    """The subjects of vectors in the prototypes' space. A space that does not keep them apart gives it all."""
    if "whitening" not in params:
        return normalised(vectors)
    width, apart = params["whitening"].shape[1], params["constants"]["mentions_apart"]
    return normalised(vectors[:, :width] + vectors[:, width : 2 * width] if apart else vectors[:, :width])


def of_one_label(vectors: np.ndarray, owners: np.ndarray, params: Params) -> np.ndarray:
    """Vectors with the same subjects, each of which leans wholly to the class that `owners` numbers."""
    share, subjects = params["constants"]["class_share"], subject_part(vectors, params)
    classes = np.eye(len(params["leaning"]["classes"]["bias"]) - 1, dtype=np.float32)[owners]
    pure = np.hstack([np.sqrt(1 - share) * subjects, np.zeros_like(subjects), np.sqrt(share) * classes])
    return np.pad(pure, ((0, 0), (0, vectors.shape[1] - pure.shape[1])))


def without_rival_classes(vectors: np.ndarray, owners: np.ndarray, params: Params) -> np.ndarray:
    """Typed phrases' vectors, without their leaning to any class but the one that `owners` numbers.

    With that leaning, a phrase that the model misreads would match every window of the class that it is taken for.
    Without it, it matches only windows about the same thing.
    """
    if "whitening" not in params or not params["constants"]["mentions_apart"]:
        return vectors
    first, axes = 2 * params["whitening"].shape[1], np.arange(vectors.shape[1])
    return normalised(vectors * ((axes < first) | (axes == first + owners[:, None])))


def unwhitened(subjects: np.ndarray, params: Params) -> np.ndarray:
    """With each axis at its own variance again. Whitening tells fine subjects apart, and hides which are akin."""
    return normalised(subjects / np.linalg.norm(params["whitening"], axis=0)) if "whitening" in params else subjects
