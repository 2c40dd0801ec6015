"""The product's own jitted functions, lowered with arguments that have shapes and no values.

`compile_a100.py` compiles them, and the tests lower them for GPUs and TPUs.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from protolens_jax.config import PAPER, Config
from protolens_jax.encoders.preprocessing import Packed
from protolens_jax.encoders.spans import SpanReader, WithText
from protolens_jax.encoders.streaming import Anchors, InStep
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.encoders.vectors import ACCELERATOR_BATCH, run_transformer
from protolens_jax.inference.networks import _forward
from protolens_jax.model.network import ClassMlp, Network, init
from protolens_jax.model.paper import PaperNetwork, WithContext
from protolens_jax.model.student import StudentNetwork, StudentTokens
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
from protolens_jax.reader.kinds import Kind
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.runtime.transformer import Architecture
from protolens_jax.tagger.network import Spellings
from protolens_jax.tagger.spelling import MOST_GRAMS, MOST_PIECES
from protolens_jax.training import class_mlp, student, tuning
from protolens_jax.training.alignment import pmapped_alignment
from protolens_jax.training.loop import _step_in_place
from protolens_jax.training.moods import GUIDANCE
from protolens_jax.training.step import Batch, Objective, init_state, make_optimiser

ROWS, WINDOWS, TOKENS, PROTOTYPES = 32, 32, 224, 24
STUDENT_WORDS = 30_000
STEPS = 1000
Program = Callable[[], Any]
"""Gives a `jax.stages.Traced`."""


def _array(*shape: int, dtype: Any = np.int32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


def _floats(*shape: int) -> Any:
    return _array(*shape, dtype=np.float32)


def _on(sharding: Any, tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _packed(lines: int, windows: int, tokens: int) -> Packed:
    length = min(tokens, 64)
    return Packed(_array(lines, tokens), _array(lines, -(-tokens // length), length), _array(lines, windows))


def programs(devices: Sequence[Any], architecture: Architecture, dtype: str) -> dict[str, Program]:
    """By name. One that ends in "frozen" is a frozen transformer and nothing else."""
    mesh, dim = Mesh(np.array(devices), ("data",)), architecture.dim
    by_row, copied = (functools.partial(_on, NamedSharding(mesh, PartitionSpec(*axes))) for axes in (["data"], []))
    counts, key = by_row(_array(ROWS)), jax.ShapeDtypeStruct((2,), np.uint32)

    def model(config: Config, module: Any, inputs: Any) -> tuple[Network, Any]:
        network = (Network if config.model.score == "nearest" else PaperNetwork)(
            config.updated({"model.n_prototypes": PROTOTYPES}).model, 2, dim, module
        )
        return network, jax.eval_shape(functools.partial(init, network), key, inputs, counts)

    def step(settings: Any, module: Any, inputs: Any, anchors: Any, *, trains: bool = False) -> Any:
        config = Config().updated(settings)
        network, params = model(config, module, inputs)
        optimiser = make_optimiser(config, ONE_LABEL)
        start = functools.partial(init_state, optimizer=optimiser, train_encoder=trains)
        state = copied(jax.eval_shape(start, params, key=key))._replace(anchors=anchors)
        batch = by_row(Batch(inputs, counts, counts, _array(ROWS, dtype=np.float32)))
        objective = Objective(network, config.loss, None, config.train.accumulate)
        return _step_in_place.trace(
            objective, optimiser, state, batch, np.float32(1), NamedSharding(mesh, PartitionSpec())
        )

    def on_one_device(tree: Any) -> Any:
        return _on(jax.sharding.make_single_device_sharding(devices[0]), tree)

    def class_mlp_step() -> Any:
        params = class_mlp.first_params(dim, 2, 0)
        state = params, jax.eval_shape(class_mlp._OPTIMISER.init, params)
        size = ROWS * WINDOWS
        batch = class_mlp._Batch(_array(size, dim, dtype=np.float16), _array(size), _array(size), _floats(size))
        guide = {name: _floats(*np.shape(value)) for name, value in GUIDANCE.items()}
        guide |= {"kernel": _floats(dim, len(Kind)), "bias": _floats(len(Kind)), "moods": _floats(3, 3)}
        guide["mlp_trust"] = _floats()
        fixed = class_mlp._Fixed(_floats(dim), _floats(class_mlp._NOISE_ROWS, dim), _floats(2), guide)
        return class_mlp._step.trace(ClassMlp(2), ONE_LABEL, *on_one_device((state, batch, fixed, _array(), _floats())))

    def student_step() -> Any:
        example = StudentTokens(_floats(1, student.WORD_DIM), _array(1))
        first = jax.eval_shape(lambda key, tokens: StudentNetwork(dim, 2).init(key, tokens, 1), key, example)
        params = {"student": first["params"], "head": {"scale": _floats(), "bias": _floats(2)}}
        moments = jax.eval_shape(student._OPTIMISER.init, params)
        state = student._State(params, moments, _floats(STUDENT_WORDS, student.WORD_DIM), _floats(STUDENT_WORDS))
        batch = student.StudentBatch(
            words=_array(student.WORDS),
            tokens=_array(student.TOKENS),
            windows=_array(student.TOKENS),
            texts=_array(student.WINDOWS),
            vectors=_array(student.WINDOWS, dim, dtype=np.float16),
            taught=_floats(student.WINDOWS),
            labels=_array(student.TEXTS),
            labelled=_floats(student.TEXTS),
        )
        teacher = student._Teacher(_floats(PROTOTYPES, dim), _floats(PROTOTYPES, 2), _floats())
        return student._student_step.trace(ONE_LABEL, *on_one_device((state, batch, teacher, _floats())))

    def tuning_step() -> Any:
        plain = dataclasses.replace(architecture, relative_buckets=0)
        layers = jax.eval_shape(Transformer(plain, "float32").init, key, _packed(1, 1, 16))["params"]["layers"]
        layer = jax.tree.map(lambda stacked: _floats(*stacked.shape[1:]), layers)
        params = {"centre": _floats(dim), "classes": _floats(PROTOTYPES, dim), "layers": [layer, layer]}
        state = params, jax.eval_shape(tuning._OPTIMISER.init, params)
        lines = tuning._LINES, tuning._LENGTH
        states = _array(*lines, dim, dtype=np.float16)
        batch = tuning._Batch(states, _array(*lines), _array(tuning._SLOTS), _floats(tuning._SLOTS))
        return tuning._step.trace(plain, *on_one_device((state, batch, _floats())))

    def reader_parts() -> Any:
        module = Transformer(dataclasses.replace(architecture, relative_buckets=0), dtype)
        encoder = jax.eval_shape(module.init, key, _packed(1, 1, 16))["params"]
        weights = reader_loss.first_weights(encoder, run._RANK, np.random.default_rng(0))
        rows = _array(ROWS, reader_examples.ROW_LENGTH)
        of_kinds = (*rows.shape, len(Kind))
        batch = reader_loss.ReaderBatch(rows, rows, rows, rows, _floats(*of_kinds), _array(*of_kinds, dtype=np.bool_))
        return module, encoder, weights, batch

    def reader_step() -> Any:
        module, encoder, weights, batch = reader_parts()
        optimiser = reader.make_optimiser(curriculum.FIRST_SCHEDULE, STEPS)
        state = weights, jax.eval_shape(optimiser.init, weights)
        return reader.reader_step.trace(module, optimiser, *on_one_device((encoder, state, batch)))

    def window_step() -> Any:
        module, encoder, of_reader, batch = reader_parts()
        weights = window_reader.first_weights(of_reader["adapter"], dim)
        optimiser = reader.make_optimiser(window_reader.SCHEDULE, STEPS)
        state = weights, jax.eval_shape(optimiser.init, weights)
        wanted = _floats(ROWS, dim)
        of_people = _array(ROWS, dtype=np.bool_)
        fixed = window_reader.Fixed(encoder, of_reader["adapter"], _floats(dim), _floats(), wanted, of_people)
        return window_reader.window_step.trace(module, optimiser, *on_one_device((fixed, state, batch)))

    def tagger_step() -> Any:
        weights = tagger.first_weights(dim, np.random.default_rng(0))
        state = weights, jax.eval_shape(tagger.make_optimiser(STEPS).init, weights)
        places = tagger_examples.PLACES
        spellings = Spellings(_array(places, MOST_PIECES), _array(places, MOST_GRAMS), _array(places))
        batch = tagger_examples.TaggerBatch(spellings, _floats(places, 1), _array(places))
        embeddings = _floats(architecture.vocabulary, dim)
        return tagger.tagger_step.trace(STEPS, *on_one_device((embeddings, state, batch, _array())))

    def scoring(module: Any, inputs: Any) -> Any:
        network, params = model(Config(), module, inputs)
        return _forward.trace(network, True, copied(params), by_row(inputs), counts)

    def encoding(inputs: Packed, method: str) -> Any:
        module = Transformer(architecture, dtype)
        params, inputs = on_one_device((jax.eval_shape(module.init, key, inputs), inputs))
        return run_transformer.trace(module, params["params"], inputs, method, "float16")

    def alignment() -> Any:
        shares, candidates = _array(len(devices), PROTOTYPES, dim, dtype=np.float32), _array(1000, dim, dtype="f4")
        return pmapped_alignment(3, 0.5, 10.0, tuple(devices)).trace(by_row(shares), copied(candidates))

    vectors, texts = _array(ROWS, WINDOWS, dim, dtype=np.float16), _packed(ROWS, WINDOWS, TOKENS)
    embedded = copied(_array(PROTOTYPES, 1, dim, dtype=np.float16))
    phrases = Anchors(by_row(_packed(len(devices), PROTOTYPES // len(devices), 96)), copied(_array(PROTOTYPES)))
    frozen, tuned, whole = InStep(architecture, dtype), InStep(architecture, dtype, True), _array(ROWS, 64)
    contextual = PAPER | {"model.span_embedding": "contextual"}
    literal = PAPER | {"model.span_embedding": "literal"}
    spans = SpanReader(architecture, dtype, rematerialise=True, overlap=6)
    return {
        "encoding, frozen": lambda: encoding(_packed(ACCELERATOR_BATCH // 16, 1, 16), "__call__"),
        "encoding in shared lines, frozen": lambda: encoding(_packed(ACCELERATOR_BATCH // 32, 8, 32), "__call__"),
        "token states, frozen": lambda: encoding(_packed(ACCELERATOR_BATCH // 64, 1, 64), "token_states"),
        "step, cached": lambda: step({}, None, vectors, embedded),
        "step, streaming": lambda: step({}, frozen, texts, embedded),
        "step, fine-tuning": lambda: step({"train.accumulate": 2}, tuned, texts, phrases, trains=True),
        "step, contextual": lambda: step(contextual, None, WithContext(vectors, vectors), None),
        "step, literal": lambda: step(literal, spans, WithText(texts, whole, whole, whole), None),
        "step, class MLP": class_mlp_step,
        "step, student": student_step,
        "step, top layers": tuning_step,
        "step, opinion reader": reader_step,
        "step, reader of windows": window_step,
        "step, tagger": tagger_step,
        "scoring, cached": lambda: scoring(None, vectors),
        "scoring, streaming": lambda: scoring(frozen, texts),
        "alignment": alignment,
    }
