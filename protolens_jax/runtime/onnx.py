"""A frozen transformer in ONNX Runtime, in float32 or with 8-bit matrix products.

In int8, each token has a scale of its own and a batch holds windows of one length, so nothing is padded and an
embedding is the same to the last bit in any batch. ONNX Runtime's own quantiser has one scale for a whole batch.
"""

import importlib
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .abandoning import stop_if_abandoned
from .quantise import quantise
from .threads import core_count
from .transformer import Architecture, Tokens, relative_position_buckets

# Write the few messages of onnx.proto that a graph needs. The `onnx` package would add 70 MB to a packaged model.

MICROSOFT = "com.microsoft"
_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}


def _varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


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


def _tensor_proto(name: str, array: np.ndarray, *, external: bool = False) -> bytes:
    """A TensorProto. An `external` one has no data, and the session is given that under the same name."""
    data = {13: _message({1: "location", 2: name}), 14: 1} if external else {9: array.tobytes()}
    return _message({1: array.shape, 2: _TYPES[array.dtype.name], 8: name, **data})


def _node_proto(kind: str, inputs: Sequence[str], output: str, domain: str = "", **attributes: Any) -> bytes:
    """A NodeProto, whose attributes are floats, integers or lists of integers."""
    places: dict[type, tuple[int, int]] = {float: (2, 1), int: (3, 2), list: (8, 7)}  # The field, and the type's code.
    encoded = [_message({1: name, places[type(x)][0]: x, 20: places[type(x)][1]}) for name, x in attributes.items()]
    return _message({1: inputs, 2: output, 4: kind, 5: encoded, 7: domain})


def _model_proto(
    nodes: list[bytes], tensors: list[bytes], inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> bytes:
    """Write a ModelProto in opset 17. `inputs` and `outputs` map names to types."""
    ins, outs = (
        [_message({1: name, 2: _message({1: _message({1: _TYPES[kind]})})}) for name, kind in values.items()]
        for values in (inputs, outputs)
    )
    graph = _message({1: nodes, 2: "layers", 5: tensors, 11: ins, 12: outs})
    return _message({1: 8, 7: graph, 8: [_message({1: "", 2: 17}), _message({1: MICROSOFT, 2: 1})]})


# The transformer's graph, and the engine that runs it.

# Its telemetry writes files and reports to Microsoft, and only this stops it before the import starts it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
onnxruntime = importlib.import_module("onnxruntime")

_TOKENS_PER_BATCH = 384
"""A batch is small, so that its activations stay in a core's own cache."""
_ACTIVATIONS = {"gelu": "BiasGelu", "gelu_new": "FastGelu"}


class _Graph:
    """Builds the layers of `Architecture` on [tokens, dim]. An array among an operator's inputs becomes a constant."""

    def __init__(self, architecture: Architecture, quantised: bool) -> None:
        self.architecture, self._quantised = architecture, quantised
        self.kernels: dict[str, Any] = {}
        """The large constants, which the session takes from memory and not from a serialised copy."""
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"c{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(_tensor_proto(names[-1], np.asarray(value)))
        self.nodes.append(_node_proto(kind, names, output := f"n{len(self.nodes)}", **attributes))
        return output

    def _kernel(self, array: np.ndarray) -> str:
        name = f"k{len(self.kernels)}"
        self.kernels[name] = onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array))
        self.constants.append(_tensor_proto(name, array, external=True))
        return name

    def product(self, x: str, kernel: np.ndarray) -> str:
        """Add `x @ kernel` to the graph.

        In int8 there is a scale for each row of `x` and for each column of `kernel`.
        """
        if not self._quantised:
            return self.op("MatMul", x, self._kernel(kernel))
        ends = self.op("ReduceMax", x, axes=[1]), self.op("Neg", self.op("ReduceMin", x, axes=[1]))
        rows = self.op("Mul", self.op("Max", *ends, np.float32(1e-12)), np.float32(1 / 127))
        middle = self.op("Expand", np.uint8(128), self.op("Shape", x, end=1))
        whole = self.op("QuantizeLinear", x, self.op("Squeeze", rows, [1]), middle, axis=0)
        multiples, columns = quantise(kernel, axis=0)
        weights = self._kernel(multiples)
        found = self.op(
            "MatMulIntegerToFloat",
            whole,
            weights,
            np.float32(1),
            columns,
            np.uint8(128),
            np.zeros(len(columns), np.int8),
            domain=MICROSOFT,
        )
        return self.op("Mul", found, rows)

    def normed(self, x: str, dense: Mapping[str, Any], skip: str, norm: Mapping[str, Any]) -> str:
        total = self.op("Add", self.op("Add", self.product(x, dense["kernel"]), dense["bias"]), skip)
        return self.op(
            "LayerNormalization", total, norm["scale"], norm["bias"], epsilon=float(self.architecture.epsilon)
        )

    def attended(self, x: str, layer: Mapping[str, Any]) -> str:
        arch, parts = self.architecture, [layer[name] for name in ("query", "key", "value")]
        shaped = [self.op("Reshape", self.product(x, part["kernel"]), "shape") for part in parts]
        biases = np.concatenate([part["bias"] for part in parts])
        relative = ("", "relative") if arch.relative_buckets else ()
        mixed = self.op("MultiHeadAttention", *shaped, biases, *relative, num_heads=arch.heads, domain=MICROSOFT)
        return self.op("Reshape", mixed, [-1, arch.dim])

    def layer(self, x: str, layer: Mapping[str, Any]) -> str:
        x = self.normed(self.attended(x, layer), layer["output"], x, layer["attention_norm"])
        hidden, bias = self.product(x, layer["expand"]["kernel"]), layer["expand"]["bias"]
        if fused := _ACTIVATIONS.get(self.architecture.activation):
            hidden = self.op(fused, hidden, bias, domain=MICROSOFT)
        else:
            hidden = self.op("Relu", self.op("Add", hidden, bias))
        return self.normed(hidden, layer["contract"], x, layer["final_norm"])


def _sums_overflow() -> bool:
    """Test whether sums of 8-bit products overflow, as they do on a CPU without VNNI.

    The option that prevents it would halve the speed of any other CPU.
    """
    kernel = _tensor_proto("k", np.full((64, 64), 127, np.int8))
    model = _model_proto([_node_proto("MatMulInteger", ["x", "k"], "y")], [kernel], {"x": "uint8"}, {"y": "int32"})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return bool((session.run(None, {"x": np.full((64, 64), 255, np.uint8)})[0] != 64 * 255 * 127).any())


def _session(architecture: Architecture, params: Any, quantised: bool) -> Any:
    graph, norm = _Graph(architecture, quantised), params["embedding_norm"]
    x = graph.op("LayerNormalization", "x", norm["scale"], norm["bias"], epsilon=float(architecture.epsilon))
    for number in range(architecture.layers):
        layer = {name: {key: x[number] for key, x in part.items()} for name, part in params["layers"].items()}
        x = graph.layer(x, layer)
    inputs = {"x": "float32", "shape": "int64"} | ({"relative": "float32"} if architecture.relative_buckets else {})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern, options.log_severity_level = 1, False, 3
    if quantised and _sums_overflow():
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_external_initializers(list(graph.kernels), list(graph.kernels.values()))
    # The fused operator takes ten times as long as the two that it replaces.
    choices = {"providers": ["CPUExecutionProvider"], "disabled_optimizers": ["SkipLayerNormFusion"]}
    model = _model_proto(graph.nodes, graph.constants, inputs, {x: "float32"})
    return onnxruntime.InferenceSession(model, options, **choices)


class OnnxEngine:
    """Embeds windows of tokens, with one batch on each core. It keeps no thread, so it survives a fork."""

    def __init__(self, architecture: Architecture, params: Any, *, quantised: bool) -> None:
        self._architecture, self._session = architecture, _session(architecture, params, quantised)
        self._tables = {name: params[name] for name in ("tokens", "positions", "relative_bias") if name in params}

    def _states(self, ids: np.ndarray) -> np.ndarray:
        arch, length = self._architecture, ids.shape[1]
        x = self._tables["tokens"][ids] + self._tables["positions"][arch.position_offset :][:length]
        inputs = {"x": x.reshape(-1, arch.dim), "shape": np.array(x.shape)}
        if arch.relative_buckets:
            bias = self._tables["relative_bias"][relative_position_buckets(length, arch.relative_buckets)]
            inputs["relative"] = np.ascontiguousarray(bias.transpose(2, 0, 1)[None])
        states: np.ndarray = self._session.run(None, inputs)[0].reshape(x.shape)
        return states

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        arch, states = self._architecture, self._states(ids)
        pooled: np.ndarray = states[:, 0] if arch.pooling == "cls" else getattr(states, arch.pooling)(axis=1)
        return pooled / np.sqrt(np.square(pooled).sum(axis=1, keepdims=True) + 1e-12) if arch.normalize else pooled

    def _run(self, work: Callable[[np.ndarray], np.ndarray], tokens: Tokens) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Apply `work` to batches of strings of one length. Yield each batch's places and results, but for empty
        strings.
        """
        starts, batches = np.cumsum(tokens.sizes) - tokens.sizes, []
        for length in np.unique(tokens.sizes[tokens.sizes > 0]).tolist():
            numbers, rows = np.flatnonzero(tokens.sizes == length), max(_TOKENS_PER_BATCH // length, 1)
            batches += np.split(numbers, range(rows, len(numbers), rows))
        ids = (tokens.ids[starts[batch, None] + np.arange(tokens.sizes[batch[0]])] for batch in batches)
        pool = ThreadPoolExecutor(core_count())
        try:
            for batch, found in zip(batches, pool.map(work, ids), strict=True):
                stop_if_abandoned()
                yield batch, found
        finally:
            pool.shutdown(cancel_futures=True)

    def encode(self, tokens: Tokens) -> np.ndarray:
        vectors = np.zeros((len(tokens.sizes), self._architecture.dim), np.float32)
        for numbers, found in self._run(self._pooled, tokens):
            vectors[numbers] = found
        return vectors

    def encode_reproducibly(
        self, parts: Iterable[tuple[np.ndarray, Tokens]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((names, self.encode(tokens).astype(np.float16)) for names, tokens in parts)

    def token_states(self, tokens: Tokens) -> list[np.ndarray]:
        states = [np.empty((0, self._architecture.dim), np.float32)] * len(tokens.sizes)
        for numbers, found in self._run(self._states, tokens):
            for number, line in zip(numbers, found, strict=True):
                states[number] = line
        return states
