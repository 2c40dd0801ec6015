"""Nested dicts of arrays from the bytes of a safetensors file, without a copy."""

import json
from typing import Any

import numpy as np

Params = dict[str, Any]
_TYPES = {"BOOL": "?"} | {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)}


def read_tensors(content: bytes) -> Params:
    """The arrays are read-only. A slash in a name is a level of nesting."""
    start = 8 + int.from_bytes(content[:8], "little")
    tree: Params = {}
    for name, entry in json.loads(content[8:start]).items():
        (*path, leaf), (first, stop), branch = name.split("/"), entry["data_offsets"], tree
        for key in path:
            branch = branch.setdefault(key, {})
        data = memoryview(content)[start + first : start + stop]
        branch[leaf] = np.frombuffer(data, _TYPES[entry["dtype"]]).reshape(entry["shape"])
    return tree
