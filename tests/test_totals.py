"""A model's counts, corrected by its held-out errors."""

import numpy as np
import pytest
from synthetic import FIXTURES, planted, planted_several

from protolens_jax import ProtoLensClassifier, ProtoLensWarning
from protolens_jax.summary.totals import correct_counts

CHANCES = np.array([[0.9, 0.08, 0.02], [0.2, 0.75, 0.05], [0.15, 0.05, 0.8]])
SUBJECTS = {"subject": ["sink"], "words": None}


@pytest.mark.parametrize("truth", [(1500, 100, 400), (100, 1500, 400), (40, 10, 10)])
def test_the_interval_holds_the_truth_where_the_plain_count_misleads(truth):
    rng = np.random.default_rng(0)
    held = []
    errors = []
    for _ in range(60):
        predicted = rng.multinomial(truth, CHANCES).sum(axis=0)
        counts, low, high = (figures[0] for figures in correct_counts(predicted[None], rng.multinomial(150, CHANCES)))
        assert counts.sum() == pytest.approx(sum(truth))
        held.append((low <= truth) & (truth <= high) & (high - low < 0.4 * sum(truth)))
        errors.append([np.abs(counts - truth).sum(), np.abs(predicted - truth).sum()])
    corrected, plain = np.mean(errors, axis=0)
    assert np.mean(held) > 0.9
    assert corrected < plain or sum(truth) < 100


def test_a_model_that_cannot_tell_its_classes_apart_gets_no_narrow_interval():
    _, low, high = correct_counts(np.array([[70, 30]]), np.array([[50, 50], [50, 50]]))
    assert (low.tolist(), high.tolist()) == ([[0, 0]], [[100, 100]])


def test_totals_count_each_group_and_keep_texts_that_match_nothing_apart(transformer):
    texts = [*planted(30, seed=4, classes=["bad", "bad", "good"])[0], *planted(12, seed=5)[0], "past the river", "N/A"]
    groups = ["north"] * 30 + ["south"] * 14
    totals = transformer.summarise(texts, groups, subjects=SUBJECTS).totals
    assert list(totals) == ["group", "label", "predicted", "estimate", "low", "high", "no_match"]
    has_reasons = np.array([bool(one.reasons) for one in transformer.explain(texts[:-1])])
    assert not has_reasons.all()
    answers = transformer.predict(texts[:-1])
    for x in totals.itertuples():
        own = np.array(groups[:-1]) == x.group
        assert (x.predicted, x.no_match) == (
            (own & has_reasons & (answers == x.label)).sum(),
            (own & ~has_reasons).sum(),
        )
        assert x.low <= x.estimate <= x.high
    assert totals.estimate.tolist() == pytest.approx([20, 10, 6, 6], abs=1)


def test_a_model_with_too_few_held_out_rows_says_so():
    summary = ProtoLensClassifier.load(FIXTURES / "format-3" / "several-student").summarise(planted_several(20)[0])
    with pytest.warns(ProtoLensWarning, match="too few to correct"):
        totals = summary.totals
    assert totals.predicted.sum() > 0
    assert totals[["estimate", "low", "high"]].isna().all(axis=None)


def test_a_rating_has_no_classes_to_total(stars):
    assert stars.summarise(planted(10)[0], subjects=SUBJECTS).totals.empty
