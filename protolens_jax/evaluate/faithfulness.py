"""Measure whether explanations hold, by deleting and keeping the words that they point to."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from tqdm import tqdm

from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.inference.predictors import explainer_of
from protolens_jax.runtime.display import listed_reasons
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.explainer import Explanations
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.inputs import is_blank
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.text.markup import rendered
from protolens_jax.text.ragged import chunks
from protolens_jax.text.words import Span, blank_markup, token_spans, word_spans

# Ways to pick the words of a text that are said to decide its label. Each gives one boolean for each word.

_LIME_KERNEL_WIDTH = 0.25
"""LIME's own default for text, on a scale where a cosine distance runs to one."""


class DeletableWords:
    """A text as words that can be kept or deleted."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts, self._ends = np.array(word_spans(blank_markup(rendered(text))), np.int64).reshape(-1, 2).T

    def __len__(self) -> int:
        return len(self._starts)

    def strings(self) -> list[str]:
        return [self.text[start:end] for start, end in zip(self._starts, self._ends, strict=True)]

    def under(self, spans: Iterable[Span]) -> np.ndarray:
        """The words that any of `spans` touches."""
        chosen = np.zeros(len(self), bool)
        for start, end in spans:
            chosen[np.searchsorted(self._ends, start, "right") : np.searchsorted(self._starts, end)] = True
        return chosen

    def only(self, kept: np.ndarray) -> str:
        """The text with a space in place of each run of other words."""
        return " ".join(self.text[self._starts[first] : self._ends[stop - 1]] for first, stop in chosen_runs(kept))


def chosen_runs(chosen: np.ndarray) -> np.ndarray:
    """Find where each run of chosen words starts and stops, [N, 2]."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def top_spans(explanation: Explanation, top: int | None) -> list[Span]:
    """The spans of the reasons that a display lists, or else of the `top` strongest."""
    return [
        (r.start, r.end) for view in explanation.views for r in (view.reasons[:top] if top else listed_reasons(view))
    ]


def at_random(chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Runs as many and as long as those of `chosen`, at random places that do not overlap."""
    lengths = np.concatenate([np.diff(chosen_runs(chosen)).ravel(), np.ones((~chosen).sum(), np.int64)])
    order = rng.permutation(len(lengths))
    return np.repeat(order < len(chosen_runs(chosen)), lengths[order])


def by_lime(
    words: DeletableWords,
    count: int,
    probability: Callable[[list[str]], np.ndarray],
    samples: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The `count` words that LIME (Ribeiro et al. 2016) finds to raise `probability` most."""
    if count in (0, len(words)):
        return np.full(len(words), count > 0)
    kinds, kind_of = np.unique([word.lower() for word in words.strings()], return_inverse=True)
    deleted = np.append(0, rng.integers(1, len(kinds) + 1, samples - 1))
    kept = rng.permuted(np.arange(len(kinds)) >= deleted[:, None], axis=1)
    distance = 1.0 - np.sqrt(kept.mean(axis=1))  # The cosine distance from the whole text.
    nearness = np.exp(-0.5 * np.square(distance / _LIME_KERNEL_WIDTH))
    weights = Ridge().fit(kept, probability([words.only(row[kind_of]) for row in kept]), nearness).coef_
    return np.isin(np.arange(len(words)), np.argsort(-weights[kind_of], kind="stable")[:count])


def _places(text: str, phrase: str) -> list[Span]:
    """Every place where `phrase` stands as whole tokens, in any letter case and spacing."""
    pattern = r"\s+".join(re.sub("['\u2019]", "['\u2019]", re.escape(piece)) for piece in phrase.split())
    inside = {at for start, end in token_spans(blank_markup(text)) for at in range(start + 1, end)}
    for searched in (text, blank_markup(text)):
        found = [match.span() for match in re.finditer(pattern, searched, re.IGNORECASE)]
        if whole := [(a, b) for a, b in found if not any(at in inside and text[at].isalnum() for at in (a, b))]:
            return whole
    return []


def marked_spans(text: str, marks: Any, where: str) -> list[Span]:
    """Offsets of what a person marked. A mark is a phrase of `text`, or its `(start, end)`."""
    spans: list[Span] = []
    for mark in marks if isinstance(marks, list | tuple | np.ndarray) else [marks]:
        match mark.tolist() if isinstance(mark, np.ndarray) else mark:
            case blank if is_blank(blank):
                continue
            case str() if found := _places(text, mark):
                spans += found
            case [int() | np.integer() as start, int() | np.integer() as end] if 0 <= start < end <= len(text):
                spans.append((int(start), int(end)))
            case _:
                raise ProtoLensError(
                    f"{where}: {mark!r} is neither whole words of its text nor (start, end) within it."
                )
    return spans


# The measures.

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


def _cases(predictor: Predictor, texts: Sequence[str], top: int | None) -> Iterator[_Cases]:
    for chunk in chunks(texts, _CHUNK_TEXTS, _CHUNK_CHARACTERS, len):
        explanations, words = Explanations(explainer_of(predictor), chunk), [DeletableWords(text) for text in chunk]
        spans = list(zip(words, (top_spans(explanation, top) for explanation in explanations), strict=True))
        yield _Cases(
            words,
            explanations.prediction.logits,
            explanations.prediction.scores > predictor.model.linear_layer.mean_score,
            [text.under(own) for text, own in spans],
            [int(text.under([span]).sum()) for text, own in spans for span in own],
        )


def _of_the_prediction(model: Model, logits: np.ndarray, original: np.ndarray) -> np.ndarray:
    """The probability under `logits` of the label that the `original` logits predict, or the mean over several."""
    predicted = model.targets.direction(original) > 0
    return (model.targets.probabilities(logits) * predicted).sum(axis=1) / predicted.sum(axis=1)


def _erasure(predictor: Predictor, cases: _Cases, rationales: Sequence[np.ndarray]) -> np.ndarray:
    """Give each text's comprehensiveness and sufficiency (DeYoung et al. 2020), and whether its rationale keeps the
    label.
    """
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
    """Measure what deleting and keeping the top spans does, beside random spans and as many words from LIME."""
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


# Figures that say whether a model's explanations are exact, short and faithful, for a run's `metrics.json`.

_TEXTS = 100
"""A run measures its explanations on this many test texts, since each is scored several times."""


def explanation_measures(predictor: Predictor, test: Examples) -> dict[str, Any]:
    """Measure whether explanations are exact, short and faithful, on a sample of `test`, for `metrics.json`."""
    some = stratified_sample(test, _TEXTS, 0)
    explanations = list(explainer_of(predictor)(some.texts))
    errors = [
        abs(e.baseline[name] + sum(reason.contributions[name] for reason in e.reasons) - e.logits[name])
        for e in explanations
        for name in e.leading_classes()
    ]
    rows = [listed_reasons(view) for explanation in explanations for view in explanation.views]
    cosines = [reason.similarity for reasons in rows for reason in reasons]
    return faithfulness(predictor, some.texts, some.labels, top=None) | {
        "sum_error": max(errors),
        "reasons_listed": float(np.mean([len(reasons) for reasons in rows])),
        "reason_similarity": float(np.mean(cosines)) if cosines else None,
    }
