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


def placed(embeddings: np.ndarray, params: Params) -> np.ndarray:
    x = normalised(embeddings.astype(np.float32))
    if "adapter" not in params:
        return x
    x, adapter, scale = normalised(x - params["centre"]), params["adapter"], math.sqrt(x.shape[-1])
    return normalised(x + dense(gelu(dense(x * scale, adapter["expand"])), adapter["contract"]) / scale)
