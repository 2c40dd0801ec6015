"""Trees of arrays, and plain values, as the bytes of a saved model's files."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors.numpy


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        yield from (
            _flat(value, f"{prefix}{name}/")
            if isinstance(value, Mapping)
            else [(prefix + name, np.array(value, order="C"))]
        )


def tensor_bytes(tree: Mapping[str, Any]) -> bytes:
    return safetensors.numpy.save(dict(_flat(tree)))


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode()
