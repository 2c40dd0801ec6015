"""What can be known of GPUs and TPUs without one: lowering, padding, and the host's workers."""

import functools
import itertools
import operator
import os
import pickle
import re
from unittest import mock

import jax
import made_up
import numpy as np
import pytest
from compiled import CLASS_MLP_STEP
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from programs import programs
from synthetic import TINY_BERT, finish, planted

from protolens_jax.data.devices import Devices
from protolens_jax.data.masking import find_details
from protolens_jax.data.token_batches import plan_epoch_of_tokens, plan_scoring_of_tokens, with_few_token_shapes
from protolens_jax.data.workers import Workers, allowing_processes
from protolens_jax.encoders import precision, vectors
from protolens_jax.encoders.batching import fixed_shape_batches
from protolens_jax.encoders.engines import ACCELERATOR_BATCH, OnDevices
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.packing import lay_out, row_length
from protolens_jax.encoders.products import product
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.transformer import module_of
from protolens_jax.inference.scorers import phrase_shape
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.runtime.transformer import Architecture
from protolens_jax.text.cutter import Cutter
from protolens_jax.training import class_mlp

SMALL = Architecture(100, 44, 2, 2, 80, 70, relative_buckets=8)
PROGRAMS = programs(jax.devices()[:1], SMALL, "bfloat16")


def products(text):
    """The factors' types in the transformer's products, which alone have these shapes, and in the others."""
    found = {True: set(), False: set()}
    for left, a, right, b in re.findall(r"dot_general.* : \(tensor<(\S+)x(\w+)>, tensor<(\S+)x(\w+)>\)", text):
        sizes = {*left.split("x"), *right.split("x")}
        is_dense = "80" in sizes and left.count("x") == 1  # Muon's products have a third axis, for the layers.
        found[is_dense or "22" in sizes or right == "44x44"] |= {a, b}
    return found[True], found[False]


@functools.cache
def traced(name):
    with mock.patch.object(class_mlp, "_step", CLASS_MLP_STEP):
        return PROGRAMS[name]()


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_lowers_for_gpus_and_tpus(name):
    text = traced(name).lower(lowering_platforms=("cuda", "tpu")).as_text()
    of_the_transformer, others = products(text)
    if name.endswith("frozen"):
        assert "scatter" not in text
        assert not others
    if name.endswith(("frozen", "streaming", "fine-tuning", "literal", "opinion reader", "of windows", "adapter")):
        assert of_the_transformer == {"bf16"}
    else:
        assert "bf16" not in text
        assert others == {"f32"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_compiled_to_repeat_on_a_gpu(name):
    assert dict(traced(name)._params["compiler_options_kvs"])["xla_gpu_deterministic_ops"]


@pytest.mark.parametrize(
    ("equation", "shapes"), [("ni,io->no", [(5, 7), (7, 3)]), ("nqhd,nkhd->nhqk", [(2, 3, 4, 5), (2, 6, 4, 5)])]
)
def test_a_product_in_bfloat16_has_nearly_the_gradient_of_one_in_float32(equation, shapes):
    def total(a, b, dtype):
        return jax.numpy.sin(product(equation, a, b, dtype) / 4).sum()

    a, b = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in shapes)
    half, full = (jax.jit(jax.grad(total, (0, 1)), static_argnums=2)(a, b, dtype) for dtype in ("bfloat16", "float32"))
    for ours, theirs in zip(half, full, strict=True):
        assert ours.dtype == np.float32
        assert 0 < abs(ours - theirs).max() < 0.03


@pytest.mark.parametrize(
    ("capability", "dtype"), [("8.0", "bfloat16"), ("12.0", "bfloat16"), ("7.5", "float32"), ("gfx90a", "bfloat16")]
)
def test_the_precision_suits_the_gpu(capability, dtype, monkeypatch):
    monkeypatch.setattr(precision, "has_accelerator", lambda: True)
    monkeypatch.setattr(jax, "local_devices", lambda: [type("Gpu", (), {"compute_capability": capability})])
    assert precision.fastest_dtype(Architecture(100, 384, 2, 2, 80, 70), int8=True) == dtype


@given(st.lists(st.integers(1, 20) | st.integers(1, 300), max_size=60))
def test_windows_neither_overlap_nor_cross_a_row(sizes):
    length, placed = row_length(max(sizes, default=0)), sorted(zip(lay_out(sizes), sizes, strict=True))
    assert all(start // length == (start + size - 1) // length for start, size in placed)
    assert all(start + size <= following for (start, size), (following, _) in itertools.pairwise(placed))


def window_sizes(count):
    """About those of a review's clauses."""
    return np.random.default_rng(0).gamma(9, 1.4, count).astype(int) + 2


def test_the_cache_is_filled_with_whole_batches_however_the_windows_arrive():
    sizes = window_sizes(60_000)
    tokens = Tokens(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes), sizes)
    parts = ((some, tokens.take(some)) for some in np.array_split(np.arange(len(sizes)), 60))
    batches = list(fixed_shape_batches(parts, ACCELERATOR_BATCH, 512))
    assert sorted(np.concatenate([names for names, _ in batches])) == list(range(len(sizes)))
    assert all((batch.tokens[: len(names), 0] == names).all() for names, batch in batches)
    assert {batch.tokens.size % 64 for _, batch in batches} == {0}  # XLA rounds a partial tile otherwise.
    assert sum(batch.tokens.size for _, batch in batches) < 1.15 * sizes.sum()


def test_shapes_start_on_different_devices_and_a_common_one_comes_to_use_all(plain, monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: range(4))
    engine = OnDevices(module_of(plain.pretrained), {})
    assert [engine._device_for((1, length)) for length in (8, 8, 16, 32)] == [0, 0, 1, 2]
    assert np.bincount([engine._device_for((1, 8)) for _ in range(1000)][-400:]).tolist() == [100] * 4


@pytest.mark.parametrize(("devices", "batch_size"), [(1, 32), (8, 32), (8, 256)])
def test_streaming_computes_little_padding(devices, batch_size):
    counts = np.random.default_rng(0).lognormal(2.5, 0.8, 4000).astype(int) + 1
    texts = [text.tolist() for text in np.split(window_sizes(counts.sum()), np.cumsum(counts)[:-1])]
    sizes = np.array([(len(text), max(np.add(lay_out(text), text)), max(text)) for text in texts])
    steps = plan_epoch_of_tokens(with_few_token_shapes(sizes), batch_size, devices, np.random.default_rng(0))
    for plan in (steps, list(plan_scoring_of_tokens(sizes, 16_384 * devices, devices))):
        assert sorted(np.concatenate([indices for indices, _ in plan])) == list(range(len(texts)))
        assert all(shape[0] % devices == 0 and (sizes[indices] <= shape[1:]).all() for indices, shape in plan)
        assert sum(shape[0] * shape[2] for _, shape in plan) < 1.25 * sum(map(sum, texts))


@pytest.fixture(scope="module")
def plain():
    return vectors.VectorEncoder(Cutter(3), load_pretrained(TINY_BERT))


def test_anchors_that_share_a_line_get_their_own_embeddings(plain):
    encoder, phrases = StreamingEncoder(plain.cutter, plain, fine_tune=True), planted(11)[0]
    rows = encoder.read_phrases(phrases)
    anchors = encoder.anchors(rows.take(np.arange(11), phrase_shape(rows, 11)), Devices())
    found = jax.jit(encoder.module.apply)({"params": encoder.params}, anchors)
    assert_allclose(found[:, 0], plain.pretrained.encode(phrases), atol=1e-5)


def test_workers_read_what_one_process_reads(plain, monkeypatch, tmp_path):
    texts, found = [*planted(300)[0], ""], []
    monkeypatch.setattr("protolens_jax.encoders.preprocessing._CHUNK_TEXTS", 20)
    for count in (0, 2):
        monkeypatch.setattr(vectors, "worker_count", lambda _, count=count: count)
        cached = plain.cached(str(tmp_path / str(count))).read(texts)
        packed = StreamingEncoder(plain.cutter, plain).read(texts)
        inputs = packed.take(np.arange(len(texts)), (len(texts), *packed.sizes.max(axis=0)))
        found.append([cached.sizes, cached.take(np.arange(len(texts)), (len(texts), 8)), packed.sizes, *inputs])
    for alone, shared in zip(*found, strict=True):
        assert_array_equal(alone, shared)


def test_a_worker_is_another_process_and_imports_no_jax(plain):
    with Workers(eval, 1) as workers:
        tools = f"__import__('pickle').loads({pickle.dumps(plain.workers([])._tools)})"
        questions = [f"bool({tools})", "__import__('os').getpid()", "'jax' in __import__('sys').modules"]
        _, pid, has_jax = workers.map(operator.call, questions)
    assert (pid != os.getpid(), has_jax) == (True, False)


def test_workers_end_quietly_when_their_parent_is_killed(python):
    script = """
import operator, os
from protolens_jax.data.workers import Workers
with Workers(abs, 1) as workers:
    list(workers.map(operator.call, [0]))
    os.kill(os.getpid(), 9)
"""
    assert finish(python("-c", script), -9) == ""  # The output ends only when no worker holds it open.


def test_workers_are_for_a_command_with_much_text_on_an_accelerator(monkeypatch):
    many = ["word " * 200] * 100_000
    monkeypatch.setattr("protolens_jax.encoders.vectors.allowed_cores", lambda: 8)
    with allowing_processes():
        assert vectors.worker_count(many) == 0
        monkeypatch.setattr(vectors, "on_cpu", lambda: False)
        assert [vectors.worker_count(texts) for texts in (many, many[:1000], [])] == [7, 0, 0]
    assert vectors.worker_count(many) == 0


def test_masking_leaves_phrases_in_the_made_up_texts_of_the_machine_check():
    assert len(set(made_up.WORDS)) == 30_000
    for text in made_up.sentences(40, seed=0):
        assert sum(detail.end - detail.start for detail in find_details(text)) < len(text) / 2
