"""The command that trains the shipped models, on a tiny encoder and a few sentences."""

import dataclasses
import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
from synthetic import PHRASES, ROOT, TINY_BERT, planted

from protolens_jax import ProtoLensError
from protolens_jax.cli.pretraining import main
from protolens_jax.config.settings import LARGE
from protolens_jax.encoders.hub import PINNED, load_pretrained
from protolens_jax.encoders.packing import PAD
from protolens_jax.pretraining import (
    curriculum,
    fillers,
    mood_teacher,
    name_teacher,
    run,
    tagger_examples,
    topic_adapter,
    window_reader,
)
from protolens_jax.pretraining.reader_examples import reader_batches
from protolens_jax.pretraining.reader_loss import reader_loss
from protolens_jax.pretraining.topic_sentences import read_points, read_topic_sentences
from protolens_jax.reader.adapter import dequantise_adapter, quantise_adapter
from protolens_jax.reader.decoding import OUTPUTS
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.reader import load_reader
from protolens_jax.reader.sentences import Part, Sentence, read_written_opinions
from protolens_jax.reader.tokens import WordTokenizer
from protolens_jax.reader.windows import load_window_reader
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.moods import reader_verdicts
from protolens_jax.runtime.tensors import read_tensors
from protolens_jax.tagger.tagger import Tagger
from protolens_jax.topics.heads import Reach, Role
from protolens_jax.topics.reader import TopicReader
from protolens_jax.training import resuming

SENTENCES = ROOT / "protolens_jax" / "sentences"


def test_the_written_sentences_are_well_formed_and_show_every_kind():
    written = [one for name in ("fields", "kinds") for one in read_written_opinions(SENTENCES / "opinions" / name)]
    assert {part.kind for sentence in written for part in sentence.parts} == set(Kind)
    assert len({sentence.text for sentence in written}) == len(written)


def test_a_line_without_a_mark_is_refused_by_its_words(tmp_path):
    (tmp_path / "own.txt").write_text("+ Good bed | but a cold room\n")
    with pytest.raises(ProtoLensError, match=r"own\.txt, 'but a cold room' must be one of the marks"):
        read_written_opinions(tmp_path)


def test_each_token_gets_the_label_of_its_own_part():
    tokenizer = load_pretrained(TINY_BERT).tokenizer
    parts = Part("lovely terrace,", Kind.POSITIVE), Part("and broken sink", Kind.NEGATIVE), Part("old", Kind.NEGATIVE)
    (batch,) = reader_batches([Sentence(parts, "own")], WordTokenizer(tokenizer), 1)

    def words(where):
        return tokenizer.backend.decode(batch.tokens[where].tolist())

    kinds = np.where(batch.parts == PAD, PAD, batch.targets.argmax(axis=2))
    assert (words(kinds == Kind.POSITIVE), words(kinds == Kind.NEGATIVE)) == ("lovely terrace ,", "and broken sink old")
    assert (words(batch.changes == 1), words(batch.changes == 0)) == ("and", "terrace , broken sink")


def test_a_label_that_only_gives_the_mood_does_not_deny_a_request():
    tokenizer = WordTokenizer(load_pretrained(TINY_BERT).tokenizer)

    def loss(request, **options):
        (batch,) = reader_batches([Sentence((Part("old sink", Kind.NEUTRAL, **options),), "own")], tokenizer, 1)
        logits = np.zeros((*batch.tokens.shape, OUTPUTS), np.float32)
        logits[..., Kind.REQUEST] = request
        return float(reader_loss(logits, batch))

    assert loss(5, is_mood_only=True) == pytest.approx(loss(0, is_mood_only=True))
    assert loss(5) > loss(0) + 1


def test_a_stored_adapter_keeps_each_vector_to_a_byte_of_its_own_size():
    rng = np.random.default_rng(0)
    sizes = np.array([0, 1e-3, 10])
    factors = {"down": rng.normal(size=(2, 8, 3)) * sizes, "up": rng.normal(size=(2, 3, 8)) * sizes[:, None]}
    found = dequantise_adapter(quantise_adapter({"query": factors}))["query"]
    assert (np.abs(found["down"] - factors["down"]) <= sizes / 50).all()
    assert (np.abs(found["up"] - factors["up"]) <= sizes[:, None] / 50).all()


def test_the_teachers_names_become_one_slot_each():
    text = "Ask Mary-Jo Ash or Bo"
    assert name_teacher._frame(text, [(4, 8), (8, 9), (9, 11), (12, 15), (19, 21)]) == "Ask {name} or {name}"


def test_a_stopped_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "_SECONDS_BETWEEN_SAVES", 0)
    seen = []

    def step(state, batch):
        seen.append(batch)
        if seen == [1, 2, 3]:
            raise KeyboardInterrupt
        return {"number": 10 * state["number"] + batch}, 0.0

    def train():
        return resuming.train_resumably(step, {"number": np.array(0)}, itertools.count(1), 5, tmp_path / "checkpoint")

    with pytest.raises(KeyboardInterrupt):
        train()
    assert (train()["number"], seen) == (12345, [1, 2, 3, 3, 4, 5])


@pytest.fixture
def sources(tmp_path):
    """A folder of written sentences and one of public data, in which a planted phrase gives each mood away."""
    texts, labels = planted(600)
    marks = {"bad": "-", "good": "+"}
    lines = [f"{marks[label]} {text}" for text, label in zip(texts, labels, strict=True)]
    mixed = [f"+ {good} | - and {bad}" for bad, good in zip(texts[:100:2], texts[1:100:2], strict=True)]
    files = {"fields/own.txt": lines, "kinds/own.txt": [*mixed, *(f"x n/a {n}" for n in range(50))]}
    files["people/own.txt"] = [f"0 the {{kind}} town {n}" for n in range(20)]
    files["people/kinds.csv"] = ["word,weight", "old,2", "new,1"]
    for name, own in files.items():
        path = tmp_path / "sentences" / "opinions" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(own))
    shutil.copytree(SENTENCES / "names", tmp_path / "sentences" / "names")
    topics = tmp_path / "sentences" / "topics"
    marked = [f"{mark} {text}" for mark, text in zip(itertools.cycle("=%~<!0"), texts[:120])]
    marked += [f"= the *{word}* near the ^town^ in _noon_ {n}" for n in range(8) for word in ("sink", "terrace")]
    points = [f"# {label}\n- {' | '.join(texts[side:40:2])}" for side, label in enumerate(marks)]
    for name, own in {"marked": marked, "points": points}.items():
        (topics / name).mkdir(parents=True)
        (topics / name / "own.txt").write_text("\n".join(own))

    texts, labels = planted(80, seed=1)
    table = pd.DataFrame({"text": [f"She said it was the {text}" for text in texts], "label": labels})
    table = table.replace({"bad": "negative", "good": "positive"}).assign(source=["dynasent_r1", "cebab"] * 40)
    for name in ("mood/train.csv.gz", "banking77/train.csv.gz", "cfpb/all.csv.gz", "go_emotions/train.jsonl.gz"):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True)
        if "jsonl" in name:
            table.assign(text=table.text + " [NAME]").to_json(path, orient="records", lines=True)
        else:
            table.to_csv(path)
    return tmp_path


def test_the_command_trains_every_model(sources, monkeypatch, capsys):
    encoder = load_pretrained(TINY_BERT)
    monkeypatch.setattr(run, "default_encoder", lambda: encoder)
    monkeypatch.setattr(curriculum, "FIRST_SCHEDULE", curriculum.FIRST_SCHEDULE._replace(rows=4, learning_rate=1e-2))
    monkeypatch.setattr(run, "_TAGGER_STEPS", 120)
    monkeypatch.setattr(window_reader, "SCHEDULE", window_reader.SCHEDULE._replace(rows=1, learning_rate=3e-2))
    monkeypatch.setattr(run, "_E5_LARGE", TINY_BERT)
    monkeypatch.setattr(run, "LARGE", TINY_BERT)
    monkeypatch.setattr(run, "_TEACHERS", [TINY_BERT] * 2)
    monkeypatch.setattr(mood_teacher, "_SCHEDULE", mood_teacher._SCHEDULE._replace(rows=4, learning_rate=1e-2))
    monkeypatch.setattr("protolens_jax.pretraining.tagger_sources._JUMBLED", 100)
    monkeypatch.setattr(fillers, "_DRAWS", 10)
    monkeypatch.setattr(tagger_examples, "PLACES", 512)
    monkeypatch.setattr("protolens_jax.pretraining.tagger_sources.frames_by_teacher", list)
    monkeypatch.setattr(run, "TOPICS", TINY_BERT)
    monkeypatch.setattr(run, "_TOPIC_TEACHER", TINY_BERT)
    monkeypatch.setattr(topic_adapter, "STEPS", 80)
    monkeypatch.setattr(topic_adapter, "SCHEDULE", topic_adapter.SCHEDULE._replace(rows=4, learning_rate=2e-2))
    work = sources / "work"
    assert main([f"--sentences={sources / 'sentences'}", f"--data={sources / 'data'}", f"--workdir={work}"]) == 0
    assert "name masked" in capsys.readouterr().out

    reader = load_reader(encoder, work / "reader.safetensors")
    reading = reader.read([f"we went to the {PHRASES[label]}" for label in ("bad", "good")], work)
    assert reading.kinds.tolist() == [Kind.NEGATIVE, Kind.POSITIVE]
    of_windows = load_window_reader(encoder, work / "reader.safetensors")
    vectors = normalised(of_windows.encoder.encode([f"we went to the {PHRASES[label]}" for label in ("bad", "good")]))
    assert reader_verdicts(vectors, of_windows.head).argmax(axis=1).tolist() == [Kind.NEGATIVE, Kind.POSITIVE]
    large = load_window_reader(dataclasses.replace(encoder, revision=PINNED[LARGE]), work / "reader.safetensors")
    vectors = normalised(large.encoder.encode([f"we went to the {PHRASES[label]}" for label in ("bad", "good")]))
    assert reader_verdicts(vectors, large.head).argmax(axis=1).tolist() == [Kind.NEGATIVE, Kind.POSITIVE]
    tagger = Tagger(read_tensors((work / "tagger.safetensors").read_bytes()))
    assert tagger.are_placeholders(["n/a 7", "we went to the market"]).tolist() == [True, False]
    topic_reader = TopicReader(encoder, read_tensors((work / "topics.safetensors").read_bytes()))
    clauses = [f"{opening} {PHRASES[label]}" for label in ("bad", "good") for opening in ("we went to", "near the")]
    meanings = topic_reader.read(clauses, work).meanings.astype(np.float32)
    assert np.argsort(meanings @ meanings.T)[:, -2].tolist() == [1, 0, 3, 2]


def test_the_topic_readers_sentences_show_every_role_and_reach():
    sentences = read_topic_sentences(SENTENCES / "topics" / "marked", held_out=False)
    assert {sentence.reach for sentence in sentences} == set(Reach)
    assert {role for sentence in sentences for role in sentence.roles} == set(Role)
    assert not any(sign in word for sentence in sentences for word in sentence.words for sign in "^_")
    wordings = {wording for point in read_points(SENTENCES / "topics" / "points") for wording in point.wordings}
    planted_lines = (ROOT / "benchmarks" / "model_written" / "planted.txt").read_text().splitlines()
    assert wordings.isdisjoint(wording for line in planted_lines for wording in line.split(" | "))


def test_missing_data_is_named_before_any_training(sources, capsys):
    (sources / "data" / "cfpb" / "all.csv.gz").unlink()
    assert main([f"--sentences={sources}/sentences", f"--data={sources}/data", f"--workdir={sources}/work"]) == 1
    assert "all.csv.gz" in capsys.readouterr().err
    assert not (sources / "work").exists()
