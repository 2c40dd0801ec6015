import dataclasses
import hashlib
import json
import shutil

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import FIXTURES, TINY_BERT, planted

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.config.settings import ENGLISH, MULTILINGUAL
from protolens_jax.data.batches import bucket
from protolens_jax.encoders.engines import jax_engine, run_transformer
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.packing import PAD, Packed
from protolens_jax.encoders.precision import fastest_dtype
from protolens_jax.encoders.preprocessing import keys_of
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.transformer import module_of
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.space import Space
from protolens_jax.runtime.tokenizer import Tokenizer, Tokens
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.ragged import padded

FAMILIES = ["bert", "mpnet", "roberta", "xlm-roberta", "distilbert", "modernbert"]

SENTENCE, POOLING = "config_sentence_transformers.json", "1_Pooling/config.json"
PROMPT = {"prompts": {"query": "the road, "}, "default_prompt_name": "query"}


def change(path, **settings):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


def japanese(folder, words):
    (folder / "vocab.txt").write_text("[UNK]\n[PAD]\na")
    (folder / "tokenizer.json").unlink()
    settings = {"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": words}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


@pytest.fixture(scope="module")
def bert():
    return load_pretrained(TINY_BERT)


@pytest.fixture
def encoded(monkeypatch):
    """Every string that the transformer is asked to encode."""
    seen, tokenize = [], Tokenizer.__call__
    monkeypatch.setattr(Tokenizer, "__call__", lambda self, strings: seen.extend(strings) or tokenize(self, strings))
    return seen


def windows_of(encoder, texts):
    rows = encoder.read(texts)
    inputs = rows.take(np.arange(len(texts)), (len(texts), *bucket(rows.sizes.max(axis=0))))
    vectors = inputs if encoder.module is None else jax.jit(encoder.module.apply)({"params": encoder.params}, inputs)
    return [np.asarray(row)[:count] for row, count in zip(vectors, rows.sizes[:, 0], strict=True)]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_pytorch_alone_and_packed(family):
    folder = FIXTURES / "encoders" / family
    expected = json.loads((folder / "expected.json").read_text())
    pretrained = load_pretrained(str(folder))
    if pretrained.architecture.has_graph:
        assert_allclose(pretrained.encode(list(expected)), list(expected.values()), atol=1e-4)
    assert_allclose(
        jax_engine(pretrained).encode(Tokens.of(pretrained.tokenizer(list(expected)))),
        list(expected.values()),
        atol=1e-4,
    )
    packed = StreamingEncoder(Cutter(64, 64), VectorEncoder(Cutter(64, 64), pretrained))
    assert_allclose(windows_of(packed, ["\n\n".join(expected), ""])[0], list(expected.values()), atol=1e-4)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "modernbert"])
def test_int8_is_close_to_pytorch_and_the_same_in_any_batch(family):
    folder = FIXTURES / "encoders" / family
    expected = json.loads((folder / "expected.json").read_text())
    pretrained, wanted = load_pretrained(str(folder), dtype="int8"), np.array(list(expected.values()))
    found = pretrained.encode([*expected, *planted(200)[0]])
    assert 0 < np.linalg.norm(found[: len(wanted)] - wanted) < 0.05 * np.linalg.norm(wanted)
    alone = [pretrained.encode([text])[0] for text in [*expected, *planted(20)[0]]]
    assert np.array_equal(alone, found[: len(alone)])


def test_load_chooses_the_precision():
    texts, folder = planted(8)[0], FIXTURES / "format-1" / "transformer"
    stored, fast = (ProtoLensClassifier.load(folder, dtype=dtype).transform(texts) for dtype in (None, "int8"))
    assert 0 < abs(stored - fast).max() < 0.2


def test_bfloat16_is_close_and_returns_float32(bert):
    texts = planted(8)[0]
    half = load_pretrained(TINY_BERT, dtype="bfloat16")
    assert {leaf.dtype for leaf in jax.tree.leaves(half.params)} == {np.dtype("float32")}
    assert 0 < abs(half.encode(texts, jax_engine(half)) - bert.encode(texts)).max() < 0.05


def test_repeats_are_encoded_once(bert, encoded):
    vectors = bert.encode(["a road", "the town", "a road"])
    assert encoded == ["a road", "the town"]
    assert_array_equal(vectors[0], vectors[2])


def cached(pretrained, folder):
    return VectorEncoder(Cutter(4), pretrained).cached(str(folder))


def through_cache(pretrained, folder, strings):
    return cached(pretrained, folder).encode(strings)


def test_the_cache_encodes_only_what_it_lacks(bert, encoded, tmp_path):
    first = through_cache(bert, tmp_path, ["a", "b", "a"])
    second = through_cache(bert, tmp_path, ["b", "c"])
    assert encoded == ["a", "b", "c"]
    stored = cached(bert, tmp_path).cache.vectors()
    assert (type(stored), stored.dtype, len(stored)) == (np.memmap, np.float16, 3)
    assert_allclose([*first, *second], bert.encode(list("ababc")), atol=2e-3)


def test_the_keys_of_a_released_cache_are_kept():
    assert keys_of(["a road"]).tolist() == [int.from_bytes(hashlib.blake2b(b"a road", digest_size=8).digest())]


@pytest.mark.parametrize("from_an_earlier_release", [False, True])
def test_zeroed_vectors_are_encoded_again_and_sound_ones_are_kept(bert, tmp_path, from_an_earlier_release):
    before = through_cache(bert, tmp_path, ["a", "b", "c"])
    (vectors,) = tmp_path.rglob("vectors.f16")
    kept = vectors.read_bytes()[: 3 * before.shape[1]]  # A row and a half.
    vectors.write_bytes(kept.ljust(vectors.stat().st_size, b"\0"))
    if from_an_earlier_release:
        vectors.with_name("sums.u32").unlink()
    with pytest.warns(ProtoLensWarning, match="2 embeddings in the cache were damaged"):
        assert_array_equal(through_cache(bert, tmp_path, ["a", "b", "c"]), before)
    assert_array_equal(through_cache(bert, tmp_path, ["a", "b", "c"]), before)
    assert len(cached(bert, tmp_path).cache.vectors()) == 5


def test_one_changed_bit_in_the_cache_is_noticed(bert, tmp_path):
    before = through_cache(bert, tmp_path, ["a"])
    (vectors,) = tmp_path.rglob("vectors.f16")
    vectors.write_bytes(bytes([vectors.read_bytes()[0] ^ 1]) + vectors.read_bytes()[1:])
    with pytest.warns(ProtoLensWarning, match="damaged"):
        assert_array_equal(through_cache(bert, tmp_path, ["a"]), before)


def test_a_cache_that_cannot_be_written_is_named(bert, tmp_path, monkeypatch):
    through_cache(bert, tmp_path, ["a"])
    monkeypatch.setattr("os.access", lambda path, mode: path.name != "keys.u64")  # File modes do not bind root.
    with pytest.raises(ProtoLensError, match=f"cache in {tmp_path} .* PROTOLENS_CACHE"):
        through_cache(bert, tmp_path, ["a"])


def test_both_default_encoders_are_pinned(monkeypatch):
    def offline(name, file, revision):
        raise OSError(f"at {revision}")

    monkeypatch.setattr("protolens_jax.encoders.hub.hf_hub_download", offline)
    for name in (ENGLISH, MULTILINGUAL):
        with pytest.raises(ProtoLensError, match=r"at [0-9a-f]{40}"):
            load_pretrained(name)


def test_other_weights_have_another_cache(bert, tmp_path):
    through_cache(bert, tmp_path, ["a"])
    other = Pretrained(
        bert.architecture, bert.params | {"tokens": bert.params["tokens"] * 2}, bert.tokenizer_json, dtype="float32"
    )
    assert [cached(one, tmp_path).cache.missing(keys_of(["a"])) for one in (bert, other)] == [0, 1]


@pytest.mark.parametrize(("name", "lost"), [("keys.u64", 11), ("vectors.f16", 70)])
def test_the_cache_recovers_from_a_torn_write(bert, tmp_path, name, lost):
    strings = list("abcde")
    through_cache(bert, tmp_path, strings)
    (path,) = tmp_path.rglob(name)
    path.write_bytes(path.read_bytes()[:-lost])
    assert cached(bert, tmp_path).cache.missing(keys_of(strings)) == 2
    assert_allclose(through_cache(bert, tmp_path, ["z", *strings]), bert.encode(["z", *strings]), atol=2e-3)


@pytest.mark.parametrize("in_jax", [False, True])
def test_a_cached_embedding_is_the_same_to_the_bit_in_any_company(bert, tmp_path, in_jax, monkeypatch):
    monkeypatch.setattr("protolens_jax.encoders.engines.needs_jax", lambda _: in_jax)
    texts = planted(300)[0]
    among = through_cache(bert, tmp_path / "all", texts)
    assert_array_equal(through_cache(bert, tmp_path / "few", texts[::-50]), among[::-50])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").write_text('{"model_type": "gpt2"}'), "gpt2, is not supported"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"junk"), "Cannot use the encoder"),
        (lambda folder: (folder / "modules.json").write_text('[{"type": "x.Dense"}]'), "Dense module"),
        (lambda folder: shutil.rmtree(folder / "1_Pooling"), "pooling folder 1_Pooling"),
        (lambda folder: change(folder / "config.json", is_decoder=True), "is_decoder"),
        (lambda folder: change(folder / "config.json", auto_map={"AutoModel": "own.Model"}), "its own code"),
        (lambda folder: change(folder / SENTENCE, default_prompt_name="query"), "not one of its prompts"),
        (
            lambda folder: [change(folder / SENTENCE, **PROMPT), change(folder / POOLING, include_prompt=False)],
            "include_prompt",
        ),
        (lambda folder: japanese(folder, "mecab"), "needs a package that is not installed.*fugashi"),
        (lambda folder: japanese(folder, "basic"), "tokenizer runs in Python"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
    ],
)
def test_an_unusable_encoder_is_refused(tmp_path, damage, message):
    damage(shutil.copytree(TINY_BERT, tmp_path / "encoder"))
    with pytest.raises(ProtoLensError, match=message):
        load_pretrained(str(tmp_path / "encoder"))


@pytest.mark.hub
def test_the_multilingual_encoder_learns_chinese_and_carries_it_to_german():
    things = ["房间", "早餐", "服务", "浴室", "床", "大堂", "前台", "电梯", "晚餐", "花园"]
    moods = {
        "bad": ["非常脏", "太糟糕了", "让人很失望", "很差", "又旧又臭"],
        "good": ["非常干净", "太棒了", "让人很满意", "很好", "又新又漂亮"],
    }
    rows = [
        (f"我们上周来到这里。{thing}{mood}。", label) for thing in things for label in moods for mood in moods[label]
    ]
    model = ProtoLensClassifier(8, encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", epochs=3)
    model.fit(*zip(*rows, strict=True))
    texts = ["我们昨天到的。游泳池糟透了。", "Das Zimmer war wunderbar."]
    assert model.predict(texts).tolist() == ["bad", "good"]
    assert model.explain(texts)[0].top()[0].spans[0].text == "游泳池糟透了。"


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_strings_that_share_a_row_get_the_embeddings_they_have_alone(family):
    encoder = load_pretrained(str(FIXTURES / "encoders" / family))
    encoder = Pretrained(
        dataclasses.replace(encoder.architecture, pooling="mean", normalize=False),
        encoder.params,
        encoder.tokenizer_json,
        dtype="float32",
    )
    strings = ["", *"abcdefghijkl", *(" ".join(["the"] * count) for count in range(1, 40, 3))]
    tokens = encoder.tokenizer(strings)
    lines = np.array([padded(np.array(ids), 64) for ids in tokens])
    windows = np.array([np.where(np.arange(64) < len(ids), 0, PAD) for ids in tokens])
    each_in_its_own_row = Packed(lines, windows[:, None], None)
    states = run_transformer(module_of(encoder), encoder.params, each_in_its_own_row, "token_states", "float32")
    alone = [row[: len(ids)].mean(axis=0) for row, ids in zip(np.asarray(states), tokens, strict=True)]
    assert_allclose(encoder.encode(strings, jax_engine(encoder)), alone, atol=1e-5)


def test_a_renamed_pooling_folder_is_followed(tmp_path):
    folder = shutil.copytree(FIXTURES / "encoders" / "roberta", tmp_path / "encoder")
    (folder / "1_Pooling").rename(folder / "pool")
    (folder / "modules.json").write_text((folder / "modules.json").read_text().replace("1_Pooling", "pool"))
    assert load_pretrained(str(folder)).architecture.pooling == "cls"


def test_a_default_prompt_and_lower_casing_are_honoured_and_saved(bert, tmp_path, stored_again):
    folder = shutil.copytree(TINY_BERT, tmp_path / "encoder")
    change(folder / "tokenizer.json", normalizer=None)
    assert load_pretrained(str(folder)).tokenizer(["TOWN"]) != bert.tokenizer(["town"])
    change(folder / SENTENCE, **PROMPT)
    change(folder / "sentence_bert_config.json", do_lower_case=True)
    prompted = load_pretrained(str(folder))
    assert_allclose(prompted.encode(["Old TOWN"]), bert.encode(["the road, old town"]), atol=1e-6)
    assert (
        prompted.fingerprint
        != Pretrained(prompted.architecture, bert.params, prompted.tokenizer_json, dtype="float32").fingerprint
    )
    assert stored_again(prompted)._model.encoder.tokenizer(["Old TOWN"]) == prompted.tokenizer(["old town"])


@pytest.fixture
def stored_again(transformer, tmp_path):
    def again(pretrained):
        transformer._twin(dataclasses.replace(transformer._model, encoder=pretrained)).save(tmp_path / "model")
        return ProtoLensClassifier.load(tmp_path / "model")

    return again


def test_modernbert_is_saved_as_itself_and_runs_in_jax(transformer, tmp_path):
    pretrained, model = load_pretrained(str(FIXTURES / "encoders" / "modernbert")), transformer._model
    params = {name: x for name, x in model.params.items() if name not in ("centre", "whitening", "leaning")}
    params["prototypes"] = params["prototypes"][:, : pretrained.architecture.dim]
    transformer._twin(dataclasses.replace(model, encoder=pretrained, params=params)).save(tmp_path / "model")
    expected = Space().place(pretrained.encode(["old town"], jax_engine(pretrained)), params)
    found = ProtoLensClassifier.load(tmp_path / "model").embed_windows(["old town"])[0]
    assert_allclose(found.vectors, expected, atol=1e-5)


def test_auto_takes_int8_only_for_a_wide_transformer_with_a_graph(bert, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    wide = dataclasses.replace(bert.architecture, dim=384)
    chosen = [fastest_dtype(x, int8=safe) for x, safe in ((wide, True), (wide, False), (bert.architecture, True))]
    assert chosen == ["int8", "float32", "float32"]
    with pytest.raises(ProtoLensError, match="does not take this family"):
        load_pretrained(str(FIXTURES / "encoders" / "modernbert"), dtype="int8")


def test_the_default_encoder_is_pinned_and_any_takes_a_prompt(monkeypatch):
    plain, prompted = load_pretrained(TINY_BERT), load_pretrained(TINY_BERT, prompt="old ")
    assert_allclose(prompted.encode(["bridge"]), plain.encode(["old bridge"]), atol=1e-6)
    asked = []
    monkeypatch.setattr("protolens_jax.encoders.hub.hf_hub_download", lambda *_, revision: asked.append(revision))
    with pytest.raises(ProtoLensError, match="could not be fetched"):
        load_pretrained("intfloat/e5-small-v2")
    assert asked == ["ffb93f3bd4047442299a41ebb6fa998a38507c52"]
