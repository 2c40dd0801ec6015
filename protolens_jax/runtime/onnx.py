"""A frozen transformer in ONNX Runtime, in float32 or with 8-bit matrix products.

In int8, each token has a scale of its own and a batch holds windows of one length, so nothing is padded and an
embedding is the same to the last bit in any batch. ONNX Runtime's own quantiser has one scale for a whole batch.
"""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .abandoning import stop_if_abandoned
from .onnx_protos import MICROSOFT, model_proto, node_proto, tensor_proto
from .quantise import quantise
from .threads import core_count
from .tokenizer import Tokens
from .transformer import Architecture, relative_position_buckets

# Its telemetry writes files and reports to Microsoft, and only this stops it before the import starts it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
onnxruntime = importlib.import_module("onnxruntime")

_TOKENS_PER_BATCH = 384
"""A batch is small, so that its activations stay in a core's own cache."""
_ACTIVATIONS = {"gelu": "BiasGelu", "gelu_new": "FastGelu"}


class _Graph:
    """Builds the layers of `Architecture` on [tokens, dim]. An array among an operator's inputs becomes a constant."""

    def __init__(self, architecture: Architecture, quantised: bool) -> None:
        self.architecture = architecture
        self._quantised = quantised
        self.kernels: dict[str, Any] = {}
        """The large constants, which the session takes from memory and not from a serialised copy."""
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for value in inputs:
            if isinstance(value, str):
                names.append(value)
            else:
                names.append(f"c{len(self.constants)}")
                self.constants.append(tensor_proto(names[-1], np.asarray(value)))
        output = f"n{len(self.nodes)}"
        self.nodes.append(node_proto(kind, names, output, **attributes))
        return output

    def _kernel(self, array: np.ndarray) -> str:
        name = f"k{len(self.kernels)}"
        self.kernels[name] = onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array))
        self.constants.append(tensor_proto(name, array, external=True))
        return name

    def product(self, x: str, kernel: np.ndarray) -> str:
        """Add `x @ kernel` to the graph.

        In int8 there is a scale for each row of `x` and for each column of `kernel`.
        """
        if not self._quantised:
            return self.op("MatMul", x, self._kernel(kernel))
        highest = self.op("ReduceMax", x, axes=[1])
        deepest = self.op("Neg", self.op("ReduceMin", x, axes=[1]))
        largest = self.op("Max", highest, deepest, np.float32(1e-12))
        rows = self.op("Mul", largest, np.float32(1 / 127))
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

    def add_and_normalise(self, x: str, dense: Mapping[str, Any], skip: str, norm: Mapping[str, Any]) -> str:
        projected = self.op("Add", self.product(x, dense["kernel"]), dense["bias"])
        total = self.op("Add", projected, skip)
        return self.op(
            "LayerNormalization", total, norm["scale"], norm["bias"], epsilon=float(self.architecture.epsilon)
        )

    def attend(self, x: str, layer: Mapping[str, Any]) -> str:
        arch = self.architecture
        parts = [layer[name] for name in ("query", "key", "value")]
        shaped = [self.op("Reshape", self.product(x, part["kernel"]), "shape") for part in parts]
        biases = np.concatenate([part["bias"] for part in parts])
        relative = ("", "relative") if arch.relative_buckets else ()
        mixed = self.op("MultiHeadAttention", *shaped, biases, *relative, num_heads=arch.heads, domain=MICROSOFT)
        return self.op("Reshape", mixed, [-1, arch.dim])

    def layer(self, x: str, layer: Mapping[str, Any]) -> str:
        x = self.add_and_normalise(self.attend(x, layer), layer["output"], x, layer["attention_norm"])
        hidden = self.product(x, layer["expand"]["kernel"])
        bias = layer["expand"]["bias"]
        if fused := _ACTIVATIONS.get(self.architecture.activation):
            hidden = self.op(fused, hidden, bias, domain=MICROSOFT)
        else:
            hidden = self.op("Relu", self.op("Add", hidden, bias))
        return self.add_and_normalise(hidden, layer["contract"], x, layer["final_norm"])


def _sums_overflow() -> bool:
    """Test whether sums of 8-bit products overflow, as they do on a CPU without VNNI.

    The option that prevents it would halve the speed of any other CPU.
    """
    kernel = tensor_proto("k", np.full((64, 64), 127, np.int8))
    model = model_proto([node_proto("MatMulInteger", ["x", "k"], "y")], [kernel], {"x": "uint8"}, {"y": "int32"})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return bool((session.run(None, {"x": np.full((64, 64), 255, np.uint8)})[0] != 64 * 255 * 127).any())


def _session(architecture: Architecture, params: Any, quantised: bool) -> Any:
    graph = _Graph(architecture, quantised)
    norm = params["embedding_norm"]
    x = graph.op("LayerNormalization", "x", norm["scale"], norm["bias"], epsilon=float(architecture.epsilon))
    for number in range(architecture.layers):
        layer = {name: {key: x[number] for key, x in part.items()} for name, part in params["layers"].items()}
        x = graph.layer(x, layer)
    inputs = {"x": "float32", "shape": "int64"} | ({"relative": "float32"} if architecture.relative_buckets else {})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    if quantised and _sums_overflow():
        options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_external_initializers(list(graph.kernels), list(graph.kernels.values()))
    # The fused operator takes ten times as long as the two that it replaces.
    choices = {"providers": ["CPUExecutionProvider"], "disabled_optimizers": ["SkipLayerNormFusion"]}
    model = model_proto(graph.nodes, graph.constants, inputs, {x: "float32"})
    return onnxruntime.InferenceSession(model, options, **choices)


class OnnxEngine:
    """Embeds windows of tokens, with one batch on each core. It keeps no thread, so it survives a fork."""

    def __init__(self, architecture: Architecture, params: Any, *, quantised: bool) -> None:
        self._architecture = architecture
        self._session = _session(architecture, params, quantised)
        self._tables = {name: params[name] for name in ("tokens", "positions", "relative_bias") if name in params}

    def _states(self, ids: np.ndarray) -> np.ndarray:
        arch = self._architecture
        length = ids.shape[1]
        x = self._tables["tokens"][ids] + self._tables["positions"][arch.position_offset :][:length]
        inputs = {"x": x.reshape(-1, arch.dim), "shape": np.array(x.shape)}
        if arch.relative_buckets:
            bias = self._tables["relative_bias"][relative_position_buckets(length, arch.relative_buckets)]
            inputs["relative"] = np.ascontiguousarray(bias.transpose(2, 0, 1)[None])
        states: np.ndarray = self._session.run(None, inputs)[0].reshape(x.shape)
        return states

    def _pooled(self, ids: np.ndarray) -> np.ndarray:
        arch = self._architecture
        states = self._states(ids)
        pooled: np.ndarray = states[:, 0] if arch.pooling == "cls" else getattr(states, arch.pooling)(axis=1)
        return pooled / np.sqrt(np.square(pooled).sum(axis=1, keepdims=True) + 1e-12) if arch.normalize else pooled

    def _run(self, work: Callable[[np.ndarray], np.ndarray], tokens: Tokens) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Apply `work` to batches of strings of one length. Yield each batch's places and results.

        Empty strings are left out.
        """
        batches = []
        for length in np.unique(tokens.sizes[tokens.sizes > 0]).tolist():
            numbers = np.flatnonzero(tokens.sizes == length)
            rows = max(_TOKENS_PER_BATCH // length, 1)
            batches += np.split(numbers, range(rows, len(numbers), rows))
        starts = np.cumsum(tokens.sizes) - tokens.sizes

        def ids_of(batch: np.ndarray) -> np.ndarray:
            length = tokens.sizes[batch[0]]
            return tokens.ids[starts[batch, None] + np.arange(length)]

        pool = ThreadPoolExecutor(core_count())
        try:
            for batch, found in zip(batches, pool.map(work, map(ids_of, batches)), strict=True):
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
