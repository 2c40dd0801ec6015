"""The product's own jitted functions, lowered with arguments that have shapes and no values.

`compile_a100.py` compiles them, and the tests lower them for GPUs and TPUs.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from protolens_jax.config.config import Config
from protolens_jax.encoders.engines import ACCELERATOR_BATCH, run_transformer
from protolens_jax.encoders.literal import SpanReader, WithText
from protolens_jax.encoders.packing import Packed
from protolens_jax.encoders.streaming import Anchors, InStep
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.inference.scorers import _forward
from protolens_jax.model.base import BaseNetwork
from protolens_jax.model.forward import init
from protolens_jax.model.networks import NETWORKS
from protolens_jax.model.paper import WithContext
from protolens_jax.model.student import WORD_DIM, StudentNetwork, StudentTokens
from protolens_jax.pretraining import (
    curriculum,
    reader,
    reader_examples,
    reader_loss,
    run,
    tagger,
    tagger_examples,
    window_reader,
)
from protolens_jax.reader.adapter import draw_adapter
from protolens_jax.reader.kinds import Kind
from protolens_jax.recipes.choosing import recipe_for
from protolens_jax.recipes.paper import PaperRecipe
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.runtime.transformer import Architecture
from protolens_jax.tagger.network import Spellings
from protolens_jax.tagger.spelling import MOST_GRAMS, MOST_PIECES
from protolens_jax.text.ragged import round_up
from protolens_jax.training import adapter, class_mlp, student, student_data, tuning
from protolens_jax.training.alignment import pmapped_alignment
from protolens_jax.training.loop import _step_in_place
from protolens_jax.training.moods import GUIDANCE
from protolens_jax.training.optimiser import make_optimiser
from protolens_jax.training.step import Batch, Objective, init_state

ROWS = 32
WINDOWS = 32
TOKENS = 224
PROTOTYPES = 24
STUDENT_WORDS = 30_000
STEPS = 1000
KEY = jax.ShapeDtypeStruct((2,), np.uint32)
Program = Callable[[], Any]
"""Gives a `jax.stages.Traced`."""


def _array(*shape: int, dtype: Any = np.int32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


def _floats(*shape: int) -> Any:
    return _array(*shape, dtype=np.float32)


def _place(sharding: Any, tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _packed(lines: int, windows: int, tokens: int) -> Packed:
    length = min(tokens, 64)
    return Packed(_array(lines, tokens), _array(lines, math.ceil(tokens / length), length), _array(lines, windows))


class _Tracer:
    """Traces each program for these devices and this transformer."""

    def __init__(self, devices: Sequence[Any], architecture: Architecture, dtype: str) -> None:
        self.devices = devices
        self.architecture = architecture
        self.dim = architecture.dim
        self.dtype = dtype
        self.mesh = Mesh(np.array(devices), ("data",))
        self.counts = self.by_row(_array(ROWS))

    def by_row(self, tree: Any) -> Any:
        return _place(NamedSharding(self.mesh, PartitionSpec("data")), tree)

    def copied(self, tree: Any) -> Any:
        return _place(NamedSharding(self.mesh, PartitionSpec()), tree)

    def on_one_device(self, *arguments: Any) -> Any:
        return _place(jax.sharding.make_single_device_sharding(self.devices[0]), arguments)

    def _build_network(self, config: Config, module: Any, inputs: Any) -> tuple[BaseNetwork, Any]:
        shape = dataclasses.replace(config.model, n_prototypes=PROTOTYPES)
        network = NETWORKS[shape.score](shape, 2, self.dim, module)
        return network, jax.eval_shape(functools.partial(init, network), KEY, inputs, self.counts)

    def step(self, settings: Mapping[str, Any], module: Any, inputs: Any, anchors: Any, *, trains: bool = False) -> Any:
        config = Config().updated(settings)
        network, params = self._build_network(config, module, inputs)
        optimiser = make_optimiser(config, ONE_LABEL, recipe_for(config).relative_rates)
        start = functools.partial(init_state, optimizer=optimiser, train_encoder=trains)
        state = self.copied(jax.eval_shape(start, params, key=KEY))
        batch = self.by_row(Batch(inputs, self.counts, self.counts, _floats(ROWS)))
        objective = Objective(network, config.loss, None, config.train.accumulate)
        copied = NamedSharding(self.mesh, PartitionSpec())
        return _step_in_place.trace(objective, optimiser, state, anchors, batch, np.float32(1), copied)

    def _fixed_beside_a_reader(self) -> class_mlp.Fixed:
        guide = {name: _floats(*np.shape(value)) for name, value in GUIDANCE.items()}
        guide |= {"kernel": _floats(self.dim, len(Kind)), "bias": _floats(len(Kind)), "moods": _floats(3, 3)}
        guide["mlp_trust"] = _floats()
        return class_mlp.Fixed(_floats(self.dim), _floats(2), guide)

    def class_mlp_step(self) -> Any:
        dim = self.dim
        params = class_mlp.first_params(dim, 2, 0)
        state = params, jax.eval_shape(class_mlp._OPTIMISER.init, params)
        size = ROWS * WINDOWS
        batch = class_mlp.WindowBatch(_array(size, dim, dtype=np.float16), _array(size), _array(size), _floats(size))
        noise = _floats(class_mlp._NOISE_ROWS, dim)
        arguments = self.on_one_device(state, batch, self._fixed_beside_a_reader(), noise, _array(), _floats())
        return class_mlp._step.trace(ONE_LABEL, *arguments)

    def student_step(self) -> Any:
        example = StudentTokens(_floats(1, WORD_DIM), _array(1))
        first = jax.eval_shape(lambda key, tokens: StudentNetwork(self.dim, 2).init(key, tokens, 1), KEY, example)
        params = {"student": first["params"], "head": {"scale": _floats(), "bias": _floats(2)}}
        moments = jax.eval_shape(student._OPTIMISER.init, params)
        state = student._State(params, moments, _floats(STUDENT_WORDS, WORD_DIM), _floats(STUDENT_WORDS))
        batch = student_data.StudentBatch(
            words=_array(student_data.WORDS),
            tokens=_array(student_data.TOKENS),
            windows=_array(student_data.TOKENS),
            texts=_array(student_data.WINDOWS),
            vectors=_array(student_data.WINDOWS, self.dim, dtype=np.float16),
            taught=_floats(student_data.WINDOWS),
            labels=_array(student_data.TEXTS),
            labelled=_floats(student_data.TEXTS),
        )
        teacher = student._Teacher(_floats(PROTOTYPES, self.dim), _floats(PROTOTYPES, 2), _floats())
        return student._student_step.trace(ONE_LABEL, *self.on_one_device(state, batch, teacher, _floats()))

    def _one_layer(self) -> tuple[Architecture, Any]:
        plain = dataclasses.replace(self.architecture, relative_buckets=0)
        layers = jax.eval_shape(Transformer(plain, "float32").init, KEY, _packed(1, 1, 16))["params"]["layers"]
        return plain, jax.tree.map(lambda stacked: _floats(*stacked.shape[1:]), layers)

    def adapter_step(self) -> Any:
        plain, layer = self._one_layer()
        factors = draw_adapter(layer, adapter._RANK, np.random.default_rng(0))
        weights = {"adapters": [factors, factors], "leaning": class_mlp.first_params(self.dim, 2, 0)}
        state = weights, jax.eval_shape(adapter._OPTIMISER.init, weights)
        frozen = [layer, layer], self._fixed_beside_a_reader()
        n_lines = round_up(adapter._LINES, len(self.devices))
        lines = n_lines, adapter.LENGTH
        size = n_lines * adapter.WINDOWS_PER_LINE
        batch = class_mlp.WindowBatch(None, _array(size), _array(size), _floats(size))
        states = _array(*lines, self.dim, dtype=np.float16)
        inputs = self.by_row(adapter._Inputs(states, _array(*lines), batch, _array(size)))
        return adapter._step.trace(plain, self.dtype, ONE_LABEL, self.copied(frozen), self.copied(state), inputs, 1.0)

    def tuning_step(self) -> Any:
        plain, layer = self._one_layer()
        params = {"centre": _floats(self.dim), "classes": _floats(PROTOTYPES, self.dim), "layers": [layer, layer]}
        state = params, jax.eval_shape(tuning._OPTIMISER.init, params)
        lines = tuning._LINES, tuning._LENGTH
        states = _array(*lines, self.dim, dtype=np.float16)
        batch = tuning._Batch(states, _array(*lines), _array(tuning._SLOTS), _floats(tuning._SLOTS))
        return tuning._step.trace(plain, *self.on_one_device(state, batch, _floats()))

    def _reader_parts(self) -> Any:
        module = Transformer(dataclasses.replace(self.architecture, relative_buckets=0), self.dtype)
        encoder = jax.eval_shape(module.init, KEY, _packed(1, 1, 16))["params"]
        weights = reader_loss.first_weights(encoder, run._RANK, np.random.default_rng(0))
        rows = _array(ROWS, reader_examples.ROW_LENGTH)
        of_kinds = (*rows.shape, len(Kind))
        batch = reader_loss.ReaderBatch(rows, rows, rows, rows, _floats(*of_kinds), _array(*of_kinds, dtype=np.bool_))
        return module, encoder, weights, batch

    def reader_step(self) -> Any:
        module, encoder, weights, batch = self._reader_parts()
        optimiser = reader.make_optimiser(curriculum.FIRST_SCHEDULE, STEPS)
        state = weights, jax.eval_shape(optimiser.init, weights)
        return reader.reader_step.trace(module, optimiser, *self.on_one_device(encoder, state, batch))

    def window_step(self) -> Any:
        module, encoder, of_reader, batch = self._reader_parts()
        weights = window_reader.first_weights(of_reader["adapter"], self.dim)
        optimiser = reader.make_optimiser(window_reader.SCHEDULE, STEPS)
        state = weights, jax.eval_shape(optimiser.init, weights)
        wanted = _floats(ROWS, self.dim)
        of_people = _array(ROWS, dtype=np.bool_)
        fixed = window_reader.Fixed(encoder, of_reader["adapter"], _floats(self.dim), _floats(), wanted, of_people)
        return window_reader.window_step.trace(module, optimiser, *self.on_one_device(fixed, state, batch))

    def tagger_step(self) -> Any:
        weights = tagger.first_weights(self.dim, np.random.default_rng(0))
        state = weights, jax.eval_shape(tagger.make_optimiser(STEPS).init, weights)
        places = tagger_examples.PLACES
        spellings = Spellings(_array(places, MOST_PIECES), _array(places, MOST_GRAMS), _array(places))
        batch = tagger_examples.TaggerBatch(spellings, _floats(places, 1), _array(places))
        embeddings = _floats(self.architecture.vocabulary, self.dim)
        return tagger.tagger_step.trace(STEPS, *self.on_one_device(embeddings, state, batch, _array()))

    def scoring(self, module: Any, inputs: Any) -> Any:
        network, params = self._build_network(Config(), module, inputs)
        return _forward.trace(network, True, self.copied(params), self.by_row(inputs), self.counts)

    def encoding(self, inputs: Packed, method: str) -> Any:
        module = Transformer(self.architecture, self.dtype)
        variables, inputs = self.on_one_device(jax.eval_shape(module.init, KEY, inputs), inputs)
        return run_transformer.trace(module, variables["params"], inputs, method, "float16")

    def alignment(self) -> Any:
        shares = self.by_row(_floats(len(self.devices), PROTOTYPES, self.dim))
        candidates = self.copied(_floats(1000, self.dim))
        return pmapped_alignment(3, 0.5, 10.0, tuple(self.devices)).trace(shares, candidates)


def programs(devices: Sequence[Any], architecture: Architecture, dtype: str) -> dict[str, Program]:
    """By name. One that ends in "frozen" is a frozen transformer and nothing else."""
    trace = _Tracer(devices, architecture, dtype)
    vectors = _array(ROWS, WINDOWS, architecture.dim, dtype=np.float16)
    texts = _packed(ROWS, WINDOWS, TOKENS)
    whole_texts = _array(ROWS, 64)

    embedded = trace.copied(_array(PROTOTYPES, 1, architecture.dim, dtype=np.float16))
    phrase_tokens = trace.by_row(_packed(len(devices), PROTOTYPES // len(devices), 96))
    phrases = Anchors(phrase_tokens, trace.copied(_array(PROTOTYPES)))

    frozen = InStep(architecture, dtype)
    tuned = InStep(architecture, dtype, rematerialise=True)
    spans = SpanReader(architecture, dtype, rematerialise=True, overlap=6)
    contextual = {**PaperRecipe.settings, "model.span_embedding": "contextual"}
    literal = {**PaperRecipe.settings, "model.span_embedding": "literal"}
    return {
        "encoding, frozen": lambda: trace.encoding(_packed(ACCELERATOR_BATCH // 16, 1, 16), "__call__"),
        "encoding in shared lines, frozen": lambda: trace.encoding(_packed(ACCELERATOR_BATCH // 32, 8, 32), "__call__"),
        "token states, frozen": lambda: trace.encoding(_packed(ACCELERATOR_BATCH // 64, 1, 64), "token_states"),
        "step, cached": lambda: trace.step({}, None, vectors, embedded),
        "step, streaming": lambda: trace.step({}, frozen, texts, embedded),
        "step, fine-tuning": lambda: trace.step({"train.accumulate": 2}, tuned, texts, phrases, trains=True),
        "step, contextual": lambda: trace.step(contextual, None, WithContext(vectors, vectors), None),
        "step, literal": lambda: trace.step(
            literal, spans, WithText(texts, whole_texts, whole_texts, whole_texts), None
        ),
        "step, class MLP": trace.class_mlp_step,
        "step, student": trace.student_step,
        "step, top layers": trace.tuning_step,
        "step, adapter": trace.adapter_step,
        "step, opinion reader": trace.reader_step,
        "step, reader of windows": trace.window_step,
        "step, tagger": trace.tagger_step,
        "scoring, cached": lambda: trace.scoring(None, vectors),
        "scoring, streaming": lambda: trace.scoring(frozen, texts),
        "alignment": trace.alignment,
    }
