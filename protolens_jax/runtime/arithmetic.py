"""The few operations of a neural network that the runtime needs, in NumPy."""

import math

import numpy as np

from .tensors import Params


def normalised(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.einsum("...d,...d->...", x, x) + np.float32(1e-12))[..., None]


def dense(x: np.ndarray, layer: Params) -> np.ndarray:
    return x @ layer["kernel"] + layer["bias"]


def gelu(x: np.ndarray) -> np.ndarray:
    return x * (0.5 + 0.5 * np.tanh(x * (math.sqrt(2 / math.pi) * (1 + 0.044715 * x * x))))
