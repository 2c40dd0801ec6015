"""The reader as the classifier's encoder: one vector for a window, which holds both its subject and its mood."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protolens_jax.config.settings import ENGLISH, LARGE
from protolens_jax.encoders.hub import PINNED
from protolens_jax.reader.adapter import dequantise_adapter, merge_adapter, mix_adapter
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params, read_tensors


class WindowReader(NamedTuple):
    """What the classifier takes from the reader.

    Attributes:
        encoder: The transformer, with any adapter merged in.
        head: Reads a kind of clause from its unit vectors.
        mood_axes: The directions, [D, axes], along which those hold a mood and no subject.
    """

    encoder: Pretrained
    head: Params
    mood_axes: np.ndarray


def takes_the_reader(encoder: Pretrained) -> bool:
    """Say whether this is one of the two encoders that the reader was trained on, with no prompt."""
    return encoder.revision in (PINNED[ENGLISH], PINNED[LARGE]) and not encoder.prompt


def load_window_reader(encoder: Pretrained, path: Path) -> WindowReader:
    """Open weights that `train_reader.py` wrote. The large encoder has only a head."""
    stored = read_tensors(path.read_bytes())
    if encoder.revision == PINNED[LARGE]:
        return WindowReader(encoder, stored["large"]["head"], stored["large"]["mood_axes"])
    windows = stored["windows"]
    adapter = mix_adapter(dequantise_adapter(stored["adapter"]), windows["mixing"])
    params = merge_adapter(encoder, adapter).params
    for name in adapter:  # In half precision, a saved model is no larger than one with the plain encoder.
        layer = params["layers"][name]
        layer["kernel"] = layer["kernel"].astype(np.float16).astype(np.float32)
    return WindowReader(dataclasses.replace(encoder, params=params), windows["head"], windows["mood_axes"])
