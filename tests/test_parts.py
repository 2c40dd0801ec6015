"""A request is read whole, unless it says two things."""

import dataclasses

import numpy as np
import pytest
from synthetic import FIXTURES, PHRASES, planted, settings

from protolens_jax import ProtoLensClassifier, ProtoLensError
from protolens_jax.runtime.parts import say_two_things
from protolens_jax.text.cutter import Cutter

BAD, GOOD = PHRASES["bad"], PHRASES["good"]


def test_only_windows_of_several_clauses_are_divided():
    cutter = Cutter(whole=48)
    windows = cutter.cut(["Hello", "", "I love this app. It crashes on every photo.\n\nThanks a lot"])
    places, parts = cutter.divide(windows)
    assert places.tolist() == [1]
    assert cutter.strings(parts) == cutter.strings_of(["I love this app.", "It crashes on every photo."])
    assert parts.edges.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("second", "would_overrule", "expected"),
    [
        ([0, 0.98, 0, 0], False, True),
        ([0, 0.98, 0, 0], True, False),
        ([0, 0.999, 0, 0], True, True),
        ([0.99, 0, 0, 0], False, False),
        ([0.1, 0.7, 0.1, 0], False, False),
    ],
)
def test_two_parts_must_each_be_sure_of_another_class(second, would_overrule, expected):
    leanings = np.array([[0.999, 0, 0, 0], second])
    assert say_two_things(leanings, np.array([2]), np.array([would_overrule])).tolist() == [expected]


def test_a_paragraph_that_says_two_things_gets_two_reasons_and_its_neighbours_are_unchanged(transformer, monkeypatch):
    def reading(**how):
        model = transformer._model
        return transformer._twin(dataclasses.replace(model, cutter=dataclasses.replace(model.cutter, whole=48, **how)))

    monkeypatch.setattr("protolens_jax.runtime.parts._DOUBT", 0.3)  # The tiny encoder is never very sure.
    monkeypatch.setattr("protolens_jax.runtime.parts._DOUBT_TO_OVERRULE", 0.3)
    texts = [f"{BAD}. {BAD}.", "", f"{GOOD}. {BAD}.", GOOD]
    whole, in_parts = list(reading().explain(texts)), list(reading(parts=True).explain(texts))

    two_things = in_parts.pop(2)
    assert len(whole.pop(2).reasons) == 1
    assert sorted(reason.text.rstrip(".") for reason in two_things.reasons) == [BAD, GOOD]
    for name, logit in two_things.logits.items():
        from_reasons = sum(reason.contributions[name] for reason in two_things.reasons)
        assert two_things.baseline[name] + from_reasons == pytest.approx(logit, abs=1e-4)
    for one, other in zip(whole, in_parts, strict=True):
        assert [reason.text for reason in one.reasons] == [reason.text for reason in other.reasons]
        assert one.logits == pytest.approx(other.logits, abs=1e-4)


def test_a_model_from_an_earlier_release_never_divides():
    assert not ProtoLensClassifier.load(FIXTURES / "format-4" / "few-rows")._model.cutter.parts


def test_parts_need_leanings():
    with pytest.raises(ProtoLensError, match=r"windows\.parts needs"):
        ProtoLensClassifier(settings=settings("paper") | {"windows.parts": True}).fit(*planted(20))
