"""Measure whether explanations hold, by deleting and keeping the words that they point to."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from protolens_jax.evaluate.rationales import Words, at_random, by_lime, top_spans
from protolens_jax.predicting import explainer_of
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.explain.explanations import Explanations
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.text.batches import chunks
from protolens_jax.text.words import Span

MAX_LIME_SAMPLES = 20_000
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 256, 400_000


@dataclasses.dataclass(frozen=True)
class _Cases:
    """Texts with their predictions, and the words under their top spans."""

    words: list[Words]
    logits: np.ndarray
    present: np.ndarray
    chosen: list[np.ndarray]
    span_lengths: list[int]


def _cases(predictor: Predictor, texts: Sequence[str], top: int | None) -> Iterator[_Cases]:
    for chunk in chunks(texts, _CHUNK_TEXTS, _CHUNK_CHARACTERS, len):
        explanations, words = Explanations(explainer_of(predictor), chunk), [Words(text) for text in chunk]
        spans = list(zip(words, (top_spans(explanation, top) for explanation in explanations), strict=True))
        yield _Cases(
            words,
            explanations.prediction.logits,
            explanations.prediction.scores > predictor.model.summary.mean_score,
            [text.under(own) for text, own in spans],
            [int(text.under([span]).sum()) for text, own in spans for span in own],
        )


def _of_the_prediction(model: Model, logits: np.ndarray, original: np.ndarray) -> np.ndarray:
    """The probability under `logits` of the label that the `original` logits predict, or the mean over several."""
    predicted = model.targets.direction(original) > 0
    return (model.targets.probabilities(logits) * predicted).sum(axis=1) / predicted.sum(axis=1)


def _erasure(predictor: Predictor, cases: _Cases, rationales: Sequence[np.ndarray]) -> np.ndarray:
    """[N, 3]: comprehensiveness and sufficiency (DeYoung et al. 2020), and whether the rationale keeps the label."""
    pairs = list(zip(cases.words, rationales, strict=True))
    without = predictor.logits([words.only(~chosen) for words, chosen in pairs])
    alone = predictor.logits([words.only(chosen) for words, chosen in pairs])
    whole, *changed = (
        _of_the_prediction(predictor.model, logits, cases.logits) for logits in (cases.logits, without, alone)
    )
    return np.column_stack(
        [*(whole - changed), predictor.model.targets.correct(alone, predictor.model.targets.decide(cases.logits))]
    )


def _lime(predictor: Predictor, cases: _Cases, samples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    def probability(original: np.ndarray, texts: list[str]) -> np.ndarray:
        return _of_the_prediction(predictor.model, predictor.logits(texts), original[None])

    for words, chosen, logits in zip(cases.words, cases.chosen, cases.logits, strict=True):
        yield by_lime(words, chosen.sum(), functools.partial(probability, logits), samples, rng)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _prototype_quality(model: Model, present: np.ndarray, labels: np.ndarray | None) -> dict[str, Any]:
    nearest, used = [prototype.examples[0] for prototype in model.prototypes], present.any(axis=0)
    purity = None
    if labels is not None:
        own = (
            present
            & model.targets.indicators(labels, len(model.classes))[
                :, [prototype.owner for prototype in model.prototypes]
            ]
        )
        purity = _ratio((own.sum(axis=0)[used] / present.sum(axis=0)[used]).sum(), used.sum())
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
    """Means over `texts` for the top spans, for random spans of equal length and for as many words from LIME."""
    check_options(len(texts), top, lime_samples)
    for_spans, for_lime = np.random.default_rng(0).spawn(2)
    erased: dict[str, list[np.ndarray]] = {}
    shares, lengths, present = [], [], []
    with tqdm(desc="Deleting spans", total=len(texts), unit="text", delay=2, disable=not progress) as bar:
        for cases in _cases(predictor, texts, top):
            methods = {"protolens": cases.chosen, "random": [at_random(chosen, for_spans) for chosen in cases.chosen]}
            if lime_samples:
                each = _lime(predictor, cases, lime_samples, for_lime)
                methods["lime"] = list(tqdm(each, "LIME", len(cases.words), leave=False, disable=not progress))
            for name, rationales in methods.items():
                erased.setdefault(name, []).append(_erasure(predictor, cases, rationales))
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
    pairs = (pair for cases in _cases(predictor, texts, top) for pair in zip(cases.words, cases.chosen, strict=True))
    totals = np.zeros(4)
    for (words, chosen), spans in zip(pairs, marks, strict=True):
        marked = words.under(spans)
        totals += (chosen & marked).sum(), chosen.sum(), marked.sum(), chosen.sum() * marked.sum() / max(len(words), 1)
    both, ours, theirs, expected = totals
    return {
        "texts": len(texts),
        "precision": _ratio(both, ours),
        "recall": _ratio(both, theirs),
        "f1": _ratio(2 * both, ours + theirs),
        "chance": _ratio(expected, ours),
    }
