"""Trees of arrays, and plain values, to and from the bytes of a model's files."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

Params = dict[str, Any]
_TYPES = {"BOOL": "?"} | {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)}


def read_tensors(content: bytes) -> Params:
    """Read a safetensors file as nested dicts of read-only arrays, without a copy. A slash in a name nests."""
    start = 8 + int.from_bytes(content[:8], "little")
    tree: Params = {}
    for name, entry in json.loads(content[8:start]).items():
        *path, leaf = name.split("/")
        first, stop = entry["data_offsets"]
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        data = memoryview(content)[start + first : start + stop]
        branch[leaf] = np.frombuffer(data, _TYPES[entry["dtype"]]).reshape(entry["shape"])
    return tree


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        else:
            yield prefix + name, np.array(value, order="C")


def tensor_bytes(tree: Mapping[str, Any]) -> bytes:
    import safetensors.numpy  # A wheel only reads, and does not install it.

    return safetensors.numpy.save(dict(_flat(tree)))


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1).encode()
