"""Write the few messages of onnx.proto that a graph needs. The `onnx` package would add 70 MB to a packaged model."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MICROSOFT = "com.microsoft"
_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_ATTRIBUTES: dict[type, tuple[int, int]] = {float: (2, 1), int: (3, 2), list: (8, 7)}
"""For each type of attribute, its field and the code of the type."""


def _varint(number: int) -> bytes:
    number %= 1 << 64
    rest, low_bits = divmod(number, 128)
    if not rest:
        return bytes([low_bits])
    return bytes([128 + low_bits]) + _varint(rest)


def _field(number: int, value: Any) -> bytes:
    if isinstance(value, list | tuple):
        return b"".join(_field(number, item) for item in value)
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _message(fields: Mapping[int, Any]) -> bytes:
    """A protocol buffer, from its fields by number."""
    return b"".join(map(_field, fields, fields.values()))


def tensor_proto(name: str, array: np.ndarray, *, external: bool = False) -> bytes:
    """A TensorProto. An `external` one has no data, and the session is given that under the same name."""
    data = {13: _message({1: "location", 2: name}), 14: 1} if external else {9: array.tobytes()}
    return _message({1: array.shape, 2: _TYPES[array.dtype.name], 8: name, **data})


def node_proto(kind: str, inputs: Sequence[str], output: str, domain: str = "", **attributes: Any) -> bytes:
    """A NodeProto, whose attributes are floats, integers or lists of integers."""
    encoded = []
    for name, value in attributes.items():
        field, type_code = _ATTRIBUTES[type(value)]
        encoded.append(_message({1: name, field: value, 20: type_code}))
    return _message({1: inputs, 2: output, 4: kind, 5: encoded, 7: domain})


def _value_proto(name: str, kind: str) -> bytes:
    """A ValueInfoProto for a tensor of any shape."""
    tensor_type = _message({1: _TYPES[kind]})
    return _message({1: name, 2: _message({1: tensor_type})})


def model_proto(
    nodes: list[bytes], tensors: list[bytes], inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> bytes:
    """Write a ModelProto in opset 17. `inputs` and `outputs` map names to types."""
    ins = [_value_proto(name, kind) for name, kind in inputs.items()]
    outs = [_value_proto(name, kind) for name, kind in outputs.items()]
    graph = _message({1: nodes, 2: "layers", 5: tensors, 11: ins, 12: outs})
    opsets = [_message({1: "", 2: 17}), _message({1: MICROSOFT, 2: 1})]
    return _message({1: 8, 7: graph, 8: opsets})
