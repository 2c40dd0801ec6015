"""Trees of arrays, and plain values, as the bytes of a saved model's files."""

import json
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict


def tensor_bytes(tree: Any) -> bytes:
    flat = flatten_dict(jax.device_get(tree), sep="/")
    return safetensors.numpy.save({name: np.array(array, order="C") for name, array in flat.items()})


def read_tensors(content: bytes) -> Any:
    return unflatten_dict(safetensors.numpy.load(content), sep="/")


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode()
