"""The baseline plus the reasons is the rating."""

import pandas as pd
import pytest
from compiled import apply
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose
from sklearn.base import is_regressor
from sklearn.utils.estimator_checks import check_estimator
from synthetic import PHRASES, check_reasons, rated, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensRegressor
from protolens_jax.cli.main import main
from protolens_jax.data.ratings import as_ratings, scale_notices
from protolens_jax.serve import schemas
from protolens_jax.serve.app import create_app

TEXTS, STARS = rated(60, seed=1)


def test_it_rates_and_its_reasons_add_up(stars):
    assert stars.score(TEXTS, STARS) > 0.8
    for explanation, rating in zip(stars.explain(TEXTS, True), stars.predict(TEXTS), strict=True):
        check_reasons(explanation)
        total = explanation.baseline["rating"] + sum(r.support for r in explanation.reasons) + explanation.clipped
        assert total == pytest.approx(rating, abs=1e-4) == explanation.rating
    assert stars.summarise(TEXTS).mean == pytest.approx(
        sum(e.logits["rating"] for e in stars.explain(TEXTS)) / 60, abs=1e-4
    )


def test_clipping_is_a_row_of_its_own(stars):
    explanation = stars.explain([PHRASES["bad"]])[0]
    heavy = stars.set_weight(explanation.reasons[0].prototype, 9).explain([PHRASES["bad"]])[0]
    assert (heavy.rating, heavy.clipped > 1) == (1, True)
    assert all("clipped to the scale" in shown and "1.0 stars" in shown for shown in (str(heavy), heavy._repr_html_()))


def test_the_jax_network_gives_the_same_rating(stars):
    logits = apply(stars.network_, stars.params_, *stars.network_inputs(TEXTS)).logits
    assert_allclose(logits, stars._predictor.logits(TEXTS), atol=1e-3)


def test_it_is_edited_updated_and_sped_up(stars):
    rows = rated(240)
    edited = stars.remove_prototypes([0], *rows).add_prototype("green old bridge", "lower", *rows)
    assert edited.predict(["green old bridge"]) < stars.predict(["green old bridge"])
    assert edited.update(*rated(240, seed=2)).speed_up(rows[0], None, y=rows[1]).score(TEXTS, STARS) > 0.7


def test_the_commands_and_the_server(stars, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts, ratings = rated(240)
    write_csv("t.csv", zip(texts, (f"{x},0 Stars" for x in ratings), strict=True), header=("Review", "Stars"))
    write_csv("new.csv", zip(TEXTS, STARS, strict=True), header=("Review", "Stars"))
    assert (
        main(["train", "t.csv", "--rating", "--out=m", *(f"--set={k}={v}" for k, v in settings("transformer").items())])
        == 0
    )
    assert "mean absolute error" in capsys.readouterr().out
    assert main(["predict", "m", "new.csv", "--review", "--reasons=1", "--out=p.csv"]) == 0
    assert_allclose(pd.read_csv("p.csv").predicted_rating, stars.predict(TEXTS), atol=1e-4)
    for command in (
        ["eval", "m", "new.csv", "--report=r.html"],
        ["explain", "m", "new.csv", "--out=e.csv"],
        ["info", "m"],
    ):
        assert main(command) == 0
    assert pd.read_csv("e.csv").query("row == 2").support.sum() == pytest.approx(stars.predict(TEXTS)[0], abs=1e-3)
    with pytest.raises(ProtoLensError, match=r"ProtoLensRegressor\.load"):
        ProtoLensClassifier.load("m")
    client = TestClient(create_app(ProtoLensRegressor.load("m")._model, "m"))
    for route, kind in (("/predict", schemas.Predictions), ("/explain", schemas.Explanations)):
        (result,) = kind(**client.post(route, json={"texts": TEXTS[:1]}).json()).results
        assert result.label == pytest.approx(stars.predict(TEXTS)[0], abs=1e-4)
    assert "rating</bdi></strong> went from" in client.post("/view", json={"text": TEXTS[0], "before": TEXTS[1]}).text


def test_ratings_are_read_as_people_write_them():
    written = [4, "4 stars", "4,5", "1 Star", "3/5", "2.5 out of 5", "★★★☆☆", " -1 ", "5-star"]
    assert as_ratings(written).tolist() == [4, 4, 4.5, 1, 3, 2.5, 3, -1, 5]
    for odd, message in ((["good"], "not ratings"), (["1,000"], "not ratings"), (["3/5", "7/10"], "different scales")):
        with pytest.raises(ProtoLensError, match=message):
            as_ratings(odd)


def test_classes_that_look_like_a_scale_get_a_notice():
    found = [
        scale_notices(names) for names in ([1, 2, 3, 4, 5], ["1 star", "2 stars", "3 stars"], [0, 1, 2, 3], ["1", "5"])
    ]
    assert ["--rating" in "".join(notices) for notices in found] == [True, True, False, False]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_takes_it_for_a_regressor():
    """Most of its checks need arrays of numbers, so those on parameters are called by name."""
    from sklearn.utils import estimator_checks as checks

    model = ProtoLensRegressor()
    assert is_regressor(model)
    assert {result["status"] for result in check_estimator(model)} == {"passed"}
    for name in (
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
        "mixin_order",
    ):
        getattr(checks, f"check_{name}")("ProtoLensRegressor", model)


def test_a_total_is_no_rating_but_a_long_tail_is():
    with pytest.raises(ProtoLensError, match="from 1 to 5, but not 300"):
        as_ratings([1, 2, 3, 4, 5] * 20 + [300])
    assert as_ratings([*range(100), 5000])[-1] == 5000
