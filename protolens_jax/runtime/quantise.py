"""Round weights to a byte each."""

import numpy as np


def quantise(array: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Give int8 multiples, and steps without that `axis`. Each vector along it has a step of its own."""
    steps = np.maximum(np.abs(array).max(axis=axis), 1e-12) / np.float32(127)
    multiples = np.round(array / np.expand_dims(steps, axis)).astype(np.int8)
    return multiples, steps
