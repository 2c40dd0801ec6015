"""`model.span_embedding=contextual`: spans that see the whole text, and say so."""

import pickle

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import TINY_BERT, check_reasons, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError
from protolens_jax import functional as pl
from protolens_jax.cli.main import main
from protolens_jax.config.config import Config
from protolens_jax.encoders.contextual import ContextualEncoder
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.recipes.choosing import configure
from protolens_jax.recipes.paper import PaperRecipe
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.cutter import Cutter

CONTEXTUAL = {"model.span_embedding": "contextual"}
TEXTS, LABELS = planted(40, seed=5)


@pytest.fixture(scope="module")
def encoder():
    return ContextualEncoder(Cutter(2, 1, False), VectorEncoder(Cutter(2, 1, False), load_pretrained(TINY_BERT)))


@pytest.fixture(scope="module")
def contextual():
    return ProtoLensClassifier(settings=settings("transformer") | CONTEXTUAL).fit(*planted(240))


def context(encoder, texts):
    rows = encoder.read(texts)
    return rows.take(np.arange(len(texts)), (len(texts), rows.sizes.max())).context


def test_a_window_stands_for_its_tokens_states_in_the_whole_text(encoder):
    pretrained = encoder.source.pretrained
    (ids,) = pretrained.tokenizer(["we went past the old bridge"])
    states = pretrained.engine.token_states(Tokens.of([ids]))[0]
    assert len(ids) == 8  # A token for each word, between two special ones.
    assert_allclose(context(encoder, ["we went <b>past the old bridge"])[0], states[1:-2] + states[2:-1], atol=1e-4)


def test_no_window_of_a_long_text_goes_unread_with_or_without_the_cache(encoder, tmp_path):
    texts = ["the old town " * 100, "", "we went past"]
    found = context(encoder, texts)
    assert (abs(found).sum(axis=-1) > 0).sum(axis=1).tolist() == [299, 0, 2]
    cached = encoder.cached(str(tmp_path))
    cached.read(texts[2:])
    assert_allclose(context(cached, texts), found, atol=5e-3)


def test_it_trains_and_loads(contextual, tmp_path):
    assert contextual.score(TEXTS, LABELS) >= 0.85
    contextual.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    assert_allclose(loaded.decision_function(TEXTS), contextual.decision_function(TEXTS), atol=1e-4)
    for explanation in loaded.explain([*TEXTS[:3], ""], key_words=True):
        check_reasons(explanation)


def test_the_scores_rest_on_the_context(contextual):
    inputs, counts = contextual.network_inputs(TEXTS[:2])
    logits = [
        jax.jit(pl.apply, static_argnums=0)(contextual.network_, contextual.params_, given, counts).logits
        for given in (inputs, inputs._replace(context=inputs.context[::-1]))
    ]
    assert (logits[0].argmax(axis=1) != logits[1].argmax(axis=1)).all()


def test_every_form_of_an_explanation_says_that_spans_see_the_whole_text(contextual, transformer):
    ours, usual = (pickle.loads(pickle.dumps(model.explain(TEXTS[:1])[0])) for model in (contextual, transformer))
    for show in (str, lambda one: one._repr_html_(), lambda one: str(one.to_dict(compact=True))):
        assert "whole text in view" in show(ours)
        assert "whole text" not in show(usual)
    assert "whole text in view" in contextual.info()["encoder"]


def test_a_table_of_reasons_comes_with_a_notice(contextual, tmp_path, capsys):
    contextual.save(model := tmp_path / "model")
    table = write_csv(tmp_path / "new.csv", zip(TEXTS, LABELS, strict=True))
    for command in (["predict", "--reasons=1"], ["explain", "--no-key-words", f"--out={tmp_path / 'out.csv'}"]):
        assert main([*command, str(model), str(table)]) == 0
        assert "Notice: This model scores each span with the whole text in view" in capsys.readouterr().err


def test_it_is_never_the_default():
    assert {Config().updated(recipe).model.span_embedding for recipe in ({}, PaperRecipe.settings)} == {"mean"}


@pytest.mark.parametrize(
    "other",
    [{"encoder.kind": "light"}, {"encoder.fine_tune": True}, {"encoder.mode": "streaming"}, {"model.score": "nearest"}],
)
def test_what_it_cannot_go_with_is_refused(other):
    with pytest.raises(ProtoLensError, match=r"contextual (needs|spans)"):
        configure(None, CONTEXTUAL | other)
