"""The paper's candidates: phrases near the centres of k-means."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning

from protolens_jax.config import AlignConfig, Config
from protolens_jax.data.masking import Masker
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Encoder
from protolens_jax.text.details import masked
from protolens_jax.text.windows import Cutter
from protolens_jax.training.candidates import Candidates, phrase_key

_PHRASES_PER_TEXT = 32
_LONGEST_SENTENCE = 400
_ENOUGH_PER_PROTOTYPE, _FEWEST_PER_PROTOTYPE = 25, 10
_MASKED, _RARE = 3, 4
_BROKEN = re.compile(r"^[\W_]|[.!?\n]\s*\w|\s\s\s")


def _graded_phrases(
    text: str, windows: np.ndarray, cutter: Cutter, config: Config, masker: Masker, rng: np.random.Generator
) -> Iterator[tuple[int, str]]:
    """Some of a text's phrases, graded 0 for a whole sentence, 1 for a part of one and 2 for the rest.

    Below those come phrases with a personal detail, which is masked, and then phrases with a word of few texts.
    """
    by_sentence = config.align.candidates == "sentences"
    sentences = set(cutter.sentence_spans(text)) if by_sentence or config.windows.within_sentences else set()
    short = sorted(span for span in sentences if span[1] - span[0] <= _LONGEST_SENTENCE)
    spans = short if by_sentence and short else windows.tolist()
    blanked, details = cutter.without_markup(text), masker.details(text)
    for index in rng.permutation(len(spans))[:_PHRASES_PER_TEXT]:
        start, end = spans[index]
        whole = (start, end) in sentences and blanked[start:end].count(" ") >= 2
        phrase, grade = masked(text, details, start, end), 2 if _BROKEN.search(blanked[start:end]) else 1 - whole
        if masker.has_rare_words(masked(blanked, (d._replace(kind="") for d in details), start, end)):
            grade = _RARE
        elif phrase != text[start:end]:
            grade = _MASKED
        yield grade, phrase


def sample_phrases(
    train: Examples, encoder: Encoder, cutter: Cutter, config: Config, n_prototypes: int, masker: Masker
) -> Candidates:
    """Distinct phrases from each class: the most readable grade of which there are enough."""
    rng = np.random.default_rng(config.train.seed)
    classes = train.classes()
    sizes = [len(train.having(label)) for label in classes]
    quota = max(config.align.sample // len(classes), 1)
    enough, fewest = (
        min(quota, each * -(-n_prototypes // len(classes))) for each in (_ENOUGH_PER_PROTOTYPE, _FEWEST_PER_PROTOTYPE)
    )
    seen: set[str] = set()
    phrases: list[str] = []
    labels: list[int] = []
    for label in classes[np.argsort(sizes, kind="stable")]:  # A rare class has first claim on a shared phrase.
        if train.labels.ndim == 2:  # A text does not say which of its labels a phrase is about, so each may have it.
            seen = set()
        grades: tuple[list[str], ...] = ([], [], [], [], [])
        texts = train.take(rng.permutation(train.having(label))).texts
        for text, windows in zip(texts, encoder.offsets(texts), strict=True):
            for grade, phrase in _graded_phrases(text, windows, cutter, config, masker, rng):
                if (key := phrase_key(phrase, cutter)) not in seen:
                    seen.add(key)
                    grades[grade].append(phrase)
            if max(map(len, grades[:_MASKED])) >= quota or sum(map(len, grades)) >= 4 * quota:
                break
        kept: list[str] = []
        for grade, graded in enumerate(grades):
            if len(kept) < (enough if grade < _MASKED else fewest):
                kept += graded[: quota - len(kept)]
        phrases += kept
        labels += [label] * len(kept)
    return Candidates(phrases, np.array(labels, np.int64))


def cluster(vectors: np.ndarray, n: int, seed: int) -> MiniBatchKMeans:
    """Mini-batch k-means with `n` clusters, or one for each vector if those are fewer."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct vectors than clusters do no harm.
        return MiniBatchKMeans(min(n, len(vectors)), n_init=1, max_iter=10, random_state=seed).fit(vectors)


def typical(vectors: np.ndarray, labels: np.ndarray, config: AlignConfig, n_prototypes: int, seed: int) -> np.ndarray:
    """Indices of the phrases nearest to each centre of k-means, run within each class so that none is left out."""
    classes = np.unique(labels)
    clusters = -(-max(config.clusters, n_prototypes) // len(classes))
    kept = []
    for label in classes:
        members = np.flatnonzero(labels == label)
        if len(members) <= config.per_cluster:
            kept.append(members)
            continue
        means = cluster(vectors[members], clusters, seed)
        distances = np.linalg.norm(vectors[members] - means.cluster_centers_[means.labels_], axis=1)
        order = np.argsort(distances, kind="stable")
        kept += [members[order[means.labels_[order] == number][: config.per_cluster]] for number in range(clusters)]
    return np.sort(np.concatenate(kept))


def initial_prototypes(vectors: np.ndarray, labels: np.ndarray, owners: np.ndarray, seed: int) -> np.ndarray:
    """Starting vectors for sorted `owners`: centres among the fifth of the candidates that best tell a class apart."""
    if not len(owners):
        return vectors[:0]
    centred = vectors - vectors.mean(axis=0)
    scatter = (centred.T @ centred).astype(np.float64)
    scatter += np.eye(len(scatter)) * (np.trace(scatter) / len(scatter) + 1e-9)
    centres = [vectors[:0]]
    for label, share in zip(*np.unique(owners, return_counts=True), strict=True):
        members = np.flatnonzero(labels == label)
        leaning = centred[members] @ np.linalg.solve(scatter, centred[members].mean(axis=0))
        best = members[np.argsort(-leaning, kind="stable")[: max(int(0.2 * len(members)), share)]]
        centres.append(cluster(vectors[best], share, seed).cluster_centers_)
    return np.concatenate(centres)
