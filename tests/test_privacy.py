"""Personal details, removed phrases and file modes: nothing leaks by default."""

import json
import os
import stat
import zipfile
import zlib

import numpy as np
import pytest
from synthetic import ROOT, TINY_BERT, check_reasons, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.data.masking import find_details, mask
from protolens_jax.text.copies import text_keys

SURNAMES = ["Quillfeather", "Ashgrove", "Dunmarrow"]
DATA = planted(240)


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def options():
    return [f"--set={name}={value}" for name, value in settings("transformer").items()]


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir()).lower()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Call +44 (0)20 7946 0958 or (555) 123-4567.", "Call [number] or [number]."),
        ("card 4111 1111 1111 1111, or the one ending in 1111", "card [number], or the one ending in [number]"),
        ("to GB29 NWBK 6016 1331 9268 19 for order #4821", "to [number] for order [number]"),
        ("ann.lee+x@example.org or ann (at) example.org", "[email] or [email]"),
        ("see https://example.org/u/ann?id=7.", "see [link]."),
        ("the postcode is SW1A 1AA", "the postcode is [address]"),
        ('<a href="mailto:a@example.org">07700&nbsp;900123</a>', '<a href="mailto:[email]">[number]</a>'),
        ("I paid $1,200.50 in 2019 for 2 nights in room 12",) * 2,
    ],
)
def test_details_are_masked_by_their_form(text, shown):
    assert mask(text) == shown


@pytest.mark.filterwarnings("ignore:.*too few to keep")
def test_no_planted_detail_reaches_a_models_folder(tmp_path):
    forms = ["call 07700 9{n:05}", "write to {name}{n}@example.com", "account 60590{n:05}", "says Mrs {name}"]
    texts = [f"{text} {forms[n // 2 % 4]}".format(n=n, name=SURNAMES[n % 3]) for n, text in enumerate(DATA[0])]
    data = write_csv(tmp_path / "train.csv", zip(texts, DATA[1], strict=True))
    model, fast, edited = (tmp_path / name for name in ("model", "fast", "edited"))
    run("train", data, "--out", model, *options(), "--set=windows.length=12")
    run("speed-up", model, "--data", data, "--out", fast)
    run("edit", "add", model, "ring 07700 900001 now", "bad", "--data", data, "--out", edited)
    run("eval", model, data, "--report", model / "report.html")
    for folder in (model, fast, edited):
        stored = contents(folder)
        assert [x for x in ("07700", "900001", "60590", "example.com", *SURNAMES) if x.lower().encode() in stored] == []
    loaded = ProtoLensClassifier.load(edited)
    phrases = [prototype.text for prototype in loaded.prototypes()]
    assert phrases[-1] == "ring [number] now"
    vectors = loaded._predictor.embed(phrases)
    typed = np.array([prototype.typed for prototype in loaded.prototypes()])
    vectors = loaded._model.space.as_prototypes(vectors, loaded._model.owners, typed, loaded.params_)
    assert np.allclose(vectors, loaded.params_["prototypes"], atol=2e-3)
    assert loaded.explain(texts[:1])[0].text == texts[0]


def test_a_removed_phrase_is_erased_and_stays_away(transformer, tmp_path):
    first, typed = transformer.prototypes()[0].text, "green goat station"
    added = transformer.add_prototype(typed, "bad", *DATA, name="Mine").name_prototype(6, "Secretive")
    added.remove_prototypes([0, 6], *DATA).save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    for gone in (first, typed, "Secretive"):
        assert gone not in json.dumps(loaded.info())
        assert gone.lower().encode() not in contents(tmp_path / "model")
    for _ in range(2):
        loaded = loaded.update(*DATA)
        assert first not in [example.text for prototype in loaded.prototypes() for example in prototype.examples]


def test_outputs_are_no_more_open_than_the_input_and_the_cache_is_private(tmp_path):
    def open_to_others(*paths):
        files = [file for path in paths for file in (path, *path.rglob("*"))]
        return [file.name for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077]

    data, umask = write_csv(tmp_path / "train.csv", zip(*DATA, strict=True)), os.umask(0o022)
    model, out, cache = (tmp_path / name for name in ("model", "out.csv", "cache"))
    try:
        data.chmod(0o644)
        run("train", data, "--out", model, *options(), f"--set=encoder.cache_dir={cache}")
        run("predict", model, data, "--out", out)
        assert (len(open_to_others(model, out)), open_to_others(cache)) == (len(list(model.iterdir())) + 2, [])
        data.chmod(0o600)
        run("edit", "refit", model, "--data", data, "--out", model, "--overwrite")
        run("predict", model, data, "--out", out)
        run("edit", "name", model, 0, "Mine", "--out", tmp_path / "named")
        ProtoLensClassifier.load(model).save(tmp_path / "copy")
        assert open_to_others(model, out, tmp_path / "named", tmp_path / "copy") == []
        assert (tmp_path / "copy" / "report.html").read_bytes() == (model / "report.html").read_bytes()
    finally:
        assert os.umask(umask) == 0o022


def test_a_typed_detail_is_masked_with_a_notice(transformer):
    with pytest.warns(ProtoLensWarning, match="stores no personal details"):
        assert transformer.name_prototype(0, "From ann@example.org").prototypes()[0].name == "From [email]"


def test_a_masked_explanation_keeps_its_figures(transformer):
    original = transformer.explain([f"call 07700 900123 now {DATA[0][0]}, says Mrs Ashgrove"], key_words=True)[0]
    masked = original.masked(find_details(original.text))
    assert "07700" not in masked.text
    assert masked.text.endswith("says Mrs [name]")
    assert masked.logits == original.logits
    assert [reason.support for reason in masked.reasons] == [reason.support for reason in original.reasons]
    check_reasons(masked)


def test_nothing_that_is_handed_on_holds_a_path_an_address_or_a_rare_words_hash(tmp_path):
    texts = [f"{text}@example.org {'quillfeather' * (n < 4)}" for n, text in enumerate(DATA[0])]
    data = write_csv(tmp_path / "train.csv", zip(texts, DATA[1], strict=True))
    model, page = tmp_path / "model", tmp_path / "summary.html"
    run("train", data, "--out", model, *options())
    run("summary", model, data, "--out", page)
    run("package", model, "--name", "handed_on", "--out", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packaged = b"".join(wheel.read(name) for name in wheel.namelist() if not name.endswith(".py"))
    for stored in (contents(model), page.read_bytes(), packaged):
        assert [x for x in (str(tmp_path), str(ROOT), "@example.org") if x.encode() in stored] == []
    assert zlib.crc32(b"filth").to_bytes(4, "little") in packaged
    assert zlib.crc32(b"quill").to_bytes(4, "little") not in packaged
    assert not any(key.tobytes() in packaged for key in text_keys(texts))
    assert "are masked here" in (model / "report.html").read_text()
    assert ProtoLensClassifier.load(model).encoder == TINY_BERT
