"""Measure whether explanations hold, by deleting and keeping the words that they point to."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.evaluate.rationales import DeletableWords, at_random, by_lime, top_spans
from protolens_jax.inference.predictors import explainer_of
from protolens_jax.runtime.display import listed_reasons
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.explainer import Explanations
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.text.chunks import chunks
from protolens_jax.text.words import Span

MAX_LIME_SAMPLES = 20_000
"""Each sample is one more text to score, so this limit keeps a typing mistake from running for days."""
_CHUNK_TEXTS = 256
"""This many texts are explained together."""
_CHUNK_CHARACTERS = 400_000
"""A chunk has at most this much text, which bounds the memory."""


@dataclasses.dataclass(frozen=True)
class _Cases:
    """Texts with their predictions, and the words under their top spans."""

    words: list[DeletableWords]
    logits: np.ndarray
    present: np.ndarray
    chosen: list[np.ndarray]
    span_lengths: list[int]


def _explain_in_chunks(predictor: Predictor, texts: Sequence[str], top: int | None) -> Iterator[_Cases]:
    for chunk in chunks(texts, _CHUNK_TEXTS, _CHUNK_CHARACTERS, len):
        explanations = Explanations(explainer_of(predictor), chunk)
        words = [DeletableWords(text) for text in chunk]
        chosen = []
        span_lengths = []
        for own_words, explanation in zip(words, explanations, strict=True):
            spans = top_spans(explanation, top)
            chosen.append(own_words.under(spans))
            span_lengths += [int(own_words.under([span]).sum()) for span in spans]
        prediction = explanations.prediction
        present = prediction.scores > predictor.model.linear_layer.mean_score
        yield _Cases(words, prediction.logits, present, chosen, span_lengths)


def _predicted_probability(model: Model, logits: np.ndarray, original: np.ndarray) -> np.ndarray:
    """The probability under `logits` of the label that the `original` logits predict, or the mean over several."""
    predicted = model.targets.direction(original) > 0
    return (model.targets.probabilities(logits) * predicted).sum(axis=1) / predicted.sum(axis=1)


def _measure_erasure(predictor: Predictor, cases: _Cases, rationales: Sequence[np.ndarray]) -> np.ndarray:
    """Give each text's comprehensiveness and sufficiency, and whether its rationale alone keeps the label.

    The first two are from DeYoung et al. (2020).
    """
    model = predictor.model
    pairs = list(zip(cases.words, rationales, strict=True))
    without = predictor.logits([words.only(~chosen) for words, chosen in pairs])
    alone = predictor.logits([words.only(chosen) for words, chosen in pairs])
    whole = _predicted_probability(model, cases.logits, cases.logits)
    comprehensiveness = whole - _predicted_probability(model, without, cases.logits)
    sufficiency = whole - _predicted_probability(model, alone, cases.logits)
    keeps_the_label = model.targets.correct(alone, model.targets.decide(cases.logits))
    return np.column_stack([comprehensiveness, sufficiency, keeps_the_label])


def _pick_by_lime(predictor: Predictor, cases: _Cases, samples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    def probability(original: np.ndarray, texts: list[str]) -> np.ndarray:
        return _predicted_probability(predictor.model, predictor.logits(texts), original[None])

    for words, chosen, logits in zip(cases.words, cases.chosen, cases.logits, strict=True):
        yield by_lime(words, chosen.sum(), functools.partial(probability, logits), samples, rng)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _prototype_quality(model: Model, present: np.ndarray, labels: np.ndarray | None) -> dict[str, Any]:
    nearest = [prototype.examples[0] for prototype in model.prototypes]
    purity = None
    if labels is not None:
        owners = [prototype.owner for prototype in model.prototypes]
        in_own_class = model.targets.indicators(labels, len(model.classes))[:, owners]
        used = present.any(axis=0)
        purities = (present & in_own_class).sum(axis=0)[used] / present.sum(axis=0)[used]
        purity = _ratio(purities.sum(), used.sum())
    return {
        "count": len(nearest),
        "distinct": len({example.text for example in nearest}),
        "cosine": float(np.mean([example.similarity for example in nearest])),
        "purity": purity,
    }


def check_options(texts: int, top: int | None, lime_samples: int) -> None:
    if not texts or (top is not None and top < 1):
        raise ProtoLensError("Faithfulness needs at least one text and at least one top reason.")
    if lime_samples and not 10 <= lime_samples <= MAX_LIME_SAMPLES:
        raise ProtoLensError(f"LIME takes from 10 to {MAX_LIME_SAMPLES:,} samples for each text, not {lime_samples}.")


def faithfulness(
    predictor: Predictor,
    texts: Sequence[str],
    labels: np.ndarray | None = None,
    *,
    top: int | None,
    lime_samples: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Measure what deleting and keeping the top spans does, beside random spans and as many words from LIME."""
    check_options(len(texts), top, lime_samples)
    for_spans, for_lime = np.random.default_rng(0).spawn(2)
    erased: dict[str, list[np.ndarray]] = {}
    shares, lengths, present = [], [], []
    with tqdm(desc="Deleting spans", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
        for cases in _explain_in_chunks(predictor, texts, top):
            methods = {"protolens": cases.chosen, "random": [at_random(chosen, for_spans) for chosen in cases.chosen]}
            if lime_samples:
                each = _pick_by_lime(predictor, cases, lime_samples, for_lime)
                methods["lime"] = list(tqdm(each, "LIME", len(cases.words), leave=False, disable=not progress))
            for name, rationales in methods.items():
                erased.setdefault(name, []).append(_measure_erasure(predictor, cases, rationales))
            shares += [chosen.mean() for chosen in cases.chosen if len(chosen)]
            lengths += cases.span_lengths
            present.append(cases.present)
            bar.update(len(cases.words))
    measures = ("comprehensiveness", "sufficiency", "same_label")
    return {
        "texts": len(texts),
        "top": top,
        "share_of_words": _ratio(sum(shares), len(shares)),
        "words_per_span": _ratio(sum(lengths), len(lengths)),
        "methods": {
            name: dict(zip(measures, np.concatenate(parts).mean(axis=0).tolist(), strict=True))
            for name, parts in erased.items()
        },
        "prototypes": _prototype_quality(predictor.model, np.concatenate(present), labels),
    }


def overlap(
    predictor: Predictor, texts: Sequence[str], marks: Sequence[Sequence[Span]], *, top: int | None
) -> dict[str, Any]:
    """How the words of the top spans agree with marked ones. `chance` is the precision of as many words at random."""
    check_options(len(texts), top, 0)
    pairs = (
        pair
        for cases in _explain_in_chunks(predictor, texts, top)
        for pair in zip(cases.words, cases.chosen, strict=True)
    )
    both, ours, theirs, expected = 0, 0, 0, 0.0
    for (words, chosen), spans in zip(pairs, marks, strict=True):
        marked = words.under(spans)
        both += (chosen & marked).sum()
        ours += chosen.sum()
        theirs += marked.sum()
        expected += chosen.sum() * marked.sum() / max(len(words), 1)
    return {
        "texts": len(texts),
        "precision": _ratio(both, ours),
        "recall": _ratio(both, theirs),
        "f1": _ratio(2 * both, ours + theirs),
        "chance": _ratio(expected, ours),
    }


_TEXTS = 100
"""A run measures its explanations on this many test texts, since each is scored several times."""


def explanation_measures(predictor: Predictor, test: Examples) -> dict[str, Any]:
    """Measure whether explanations are exact, short and faithful, on a sample of `test`, for `metrics.json`."""
    some = stratified_sample(test, _TEXTS, 0)
    explanations = list(explainer_of(predictor)(some.texts))
    errors = []
    for explanation in explanations:
        for name in explanation.leading_classes():
            contributions = sum(reason.contributions[name] for reason in explanation.reasons)
            errors.append(abs(explanation.baseline[name] + contributions - explanation.logits[name]))
    rows = [listed_reasons(view) for explanation in explanations for view in explanation.views]
    cosines = [reason.similarity for reasons in rows for reason in reasons]
    return faithfulness(predictor, some.texts, some.labels, top=None) | {
        "sum_error": max(errors),
        "reasons_listed": float(np.mean([len(reasons) for reasons in rows])),
        "reason_similarity": float(np.mean(cosines)) if cosines else None,
    }
