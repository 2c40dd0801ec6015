"""From an encoder's embeddings to unit vectors in the prototypes' space: `Network.embed` in NumPy."""

import math

import numpy as np

from .tensors import Params

LEANING_SHARE = 0.6
"""Of the squared length of a window's vector, the most that says which class it points to. The rest is its subject."""


def normalised(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.einsum("...d,...d->...", x, x) + np.float32(1e-12))[..., None]


def dense(x: np.ndarray, layer: Params) -> np.ndarray:
    return x @ layer["kernel"] + layer["bias"]


def gelu(x: np.ndarray) -> np.ndarray:
    return x * (0.5 + 0.5 * np.tanh(x * (math.sqrt(2 / math.pi) * (1 + 0.044715 * x * x))))


def centred(embeddings: np.ndarray, params: Params) -> np.ndarray:
    return normalised(normalised(embeddings.astype(np.float32)) - params["centre"])


def subjects_of(x: np.ndarray, params: Params) -> np.ndarray:
    """Of `centred` embeddings."""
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
    shares = LEANING_SHARE * leanings_of(x, params)
    vectors = np.hstack([np.sqrt(1 - shares.sum(axis=1, keepdims=True)) * subjects_of(x, params), np.sqrt(shares)])
    return np.pad(vectors, ((0, 0), (0, params["prototypes"].shape[1] - vectors.shape[1])))


def subject_part(vectors: np.ndarray, params: Params) -> np.ndarray:
    """The subjects of vectors in the prototypes' space. A space that does not keep them apart gives it all."""
    return normalised(vectors[:, : params["whitening"].shape[1]] if "whitening" in params else vectors)


def unwhitened(subjects: np.ndarray, params: Params) -> np.ndarray:
    """With each axis at its own variance again. Whitening tells fine subjects apart, and hides which are akin."""
    return normalised(subjects / np.linalg.norm(params["whitening"], axis=0)) if "whitening" in params else subjects
