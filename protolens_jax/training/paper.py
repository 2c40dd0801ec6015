"""The start of the paper's recipe: its candidates and its first prototypes, both from k-means."""

import dataclasses
import re
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning

from protolens_jax.config import AlignConfig, Config
from protolens_jax.data.labels import number_labels
from protolens_jax.data.masking import find_details
from protolens_jax.data.rare_words import RareWords
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Encoder
from protolens_jax.inference.extensions import BUILT_IN
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.score import normalised
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.clauses import Cutter
from protolens_jax.text.details import masked
from protolens_jax.training.alignment import Candidates, allocate_prototypes, assign, phrase_key
from protolens_jax.training.heads import cautious_head
from protolens_jax.training.progress import Progress
from protolens_jax.training.sizing import check_count
from protolens_jax.training.task import Task
from protolens_jax.training.warm_start import WarmStart, adapted, resized_params

# The paper's candidates: phrases near the centres of k-means.

_PHRASES_PER_TEXT = 32
"""A text gives at most this many phrases, so that a few long ones do not supply them all."""
_LONGEST_SENTENCE = 400
"""A sentence with more characters is too long to read as a prototype."""
_ENOUGH_PER_PROTOTYPE = 25
"""Phrases of a worse grade are taken only until there are this many for each prototype."""
_FEWEST_PER_PROTOTYPE = 10
"""Those with a mask or a rare word are taken only until there are this many."""
_MASKED_GRADE = 3
"""The grade of a phrase with a personal detail."""
_RARE_GRADE = 4
"""The grade of a phrase with a rare word."""
_BROKEN = re.compile(r"^[\W_]|[.!?\n]\s*\w|\s\s\s")


def _graded_phrases(
    text: str, windows: np.ndarray, cutter: Cutter, config: Config, rare_words: RareWords, rng: np.random.Generator
) -> Iterator[tuple[int, str]]:
    """Some of a text's phrases, graded 0 for a whole sentence, 1 for a part of one and 2 for the rest.

    Below those come phrases with a personal detail, which is masked, and then phrases with a word of few texts.
    """
    by_sentence = config.align.candidates == "sentences"
    sentences = set(cutter.sentence_spans(text)) if by_sentence or config.windows.within_sentences else set()
    short = sorted(span for span in sentences if span[1] - span[0] <= _LONGEST_SENTENCE)
    spans = short if by_sentence and short else windows.tolist()
    blanked, details = cutter.without_markup(text), find_details(text)
    for index in rng.permutation(len(spans))[:_PHRASES_PER_TEXT]:
        start, end = spans[index]
        whole = (start, end) in sentences and blanked[start:end].count(" ") >= 2
        phrase, grade = masked(text, details, start, end), 2 if _BROKEN.search(blanked[start:end]) else 1 - whole
        if rare_words.are_in(masked(blanked, (d._replace(kind="") for d in details), start, end)):
            grade = _RARE_GRADE
        elif phrase != text[start:end]:
            grade = _MASKED_GRADE
        yield grade, phrase


def sample_phrases(
    train: Examples, encoder: Encoder, cutter: Cutter, config: Config, n_prototypes: int, rare_words: RareWords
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
            for grade, phrase in _graded_phrases(text, windows, cutter, config, rare_words, rng):
                if (key := phrase_key(phrase, cutter)) not in seen:
                    seen.add(key)
                    grades[grade].append(phrase)
            if max(map(len, grades[:_MASKED_GRADE])) >= quota or sum(map(len, grades)) >= 4 * quota:
                break
        kept: list[str] = []
        for grade, graded in enumerate(grades):
            if len(kept) < (enough if grade < _MASKED_GRADE else fewest):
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


# The paper's model before its first step: prototypes at the centres of k-means, under a head that fits them.

_HEAD_SAMPLE = 4096
"""The first head is fitted to this many rows. It is only a start for training."""
_LIKE_A_REMOVED_ONE = 0.5
"""A phrase is like a removed prototype from this cosine on."""


def _with_head(task: Task, params: Params, candidates: Candidates, owners: np.ndarray, chosen: np.ndarray) -> Progress:
    sample = task.scored_sample(params, _HEAD_SAMPLE)
    params |= task.devices.from_process_0(cautious_head(task.head_task(sample, sample, owners)).layer.as_params())
    return Progress(candidates, owners, chosen, params, best=params)


def _from_nothing(task: Task, phrases: Candidates) -> Progress:
    config, k = task.config, task.network.config.n_prototypes
    rows, params = task.encoder.read_phrases(phrases.phrases), task.first_params()
    if config.model.adapter:
        # The centre lies in the encoder's space, before any step that a subclass adds.
        base = BUILT_IN.build_network(config.model, k, task.network.n_classes, task.encoder, task.targets)
        params["centre"] = dataclasses.replace(task, network=base).embed(params, rows).mean(axis=0)
    vectors = task.embed(params, rows)
    kept = typical(vectors, phrases.labels, config.align, k, config.train.seed)
    if len(kept) < k:
        kept = np.arange(len(vectors))
    # K-means may round differently on another host, so all follow process 0.
    kept = np.flatnonzero(task.devices.gather(np.isin(np.arange(len(vectors)), kept))[0])
    candidates, vectors = phrases.take(kept), vectors[kept]
    owners = allocate_prototypes(candidates.labels, k)
    centres = initial_prototypes(vectors, candidates.labels, owners, config.train.seed)
    chosen = task.devices.gather(assign(centres, owners, vectors, candidates))[0]
    return _with_head(task, params | {"prototypes": vectors[chosen]}, candidates, owners, chosen)


def _allowed(earlier: Model, phrases: Candidates, vectors: np.ndarray, new_class: np.ndarray) -> np.ndarray:
    """Whether a phrase may become a prototype: not if it is or was one.

    Nor may it, in an old class, if it is nearer to a removed one than to any other.
    """
    taken = {phrase_key(prototype.phrase, earlier.cutter) for prototype in earlier.prototypes}
    allowed = np.array([phrase_key(text, earlier.cutter) not in taken for text in phrases.phrases])
    if (removed := earlier.provenance.removed) is not None:
        kept = (vectors @ normalised(earlier.params["prototypes"]).T).max(axis=1)
        gone = (vectors @ adapted(earlier, removed.vectors).T).max(axis=1)
        allowed &= ~removed.within(phrases.phrases) & (new_class | (gone <= np.maximum(kept, _LIKE_A_REMOVED_ONE)))
    return allowed


def _from_earlier(task: Task, phrases: Candidates, earlier: Model, classes: np.ndarray) -> Progress:
    """The earlier model's parameters and prototypes, and as many new ones as the data or a new class calls for."""
    places, wanted = number_labels(earlier.classes.tolist(), classes), task.network.config.n_prototypes
    held, seed = places[earlier.owners], task.config.train.seed
    vectors = predictor_of(earlier, cached=True).embed(phrases.phrases)
    if len(allowed := np.flatnonzero(_allowed(earlier, phrases, vectors, ~np.isin(phrases.labels, places)))):
        allowed = allowed[typical(vectors[allowed], phrases.labels[allowed], task.config.align, wanted, seed)]
    fresh, pinned = phrases.take(allowed), len(held)
    added = allocate_prototypes(
        fresh.labels, WarmStart.of(earlier, classes).room(wanted, pinned, len(classes)), held.tolist()
    )
    texts, owners = [prototype.phrase for prototype in earlier.prototypes], np.concatenate([held, added])
    candidates = Candidates(texts + fresh.phrases, np.concatenate([held, fresh.labels]), pinned)
    task = task.with_prototypes(len(owners))
    params = task.first_params() | resized_params(earlier, range(pinned), len(added), len(classes))
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    centres = np.concatenate([vectors[:pinned], initial_prototypes(vectors[pinned:], fresh.labels, added, seed)])
    chosen = assign(centres, owners, vectors, candidates)
    return _with_head(task, params | {"prototypes": vectors[chosen]}, candidates, owners, chosen)


def paper_start(task: Task, rare_words: RareWords) -> Progress:
    """Make the paper's model before its first step: prototypes at the centres of k-means, under a head that
    fits them.
    """
    wanted = task.network.config.n_prototypes
    phrases = sample_phrases(task.train, task.encoder, task.cutter, task.config, wanted, rare_words)
    check_count(found := min(wanted, len(phrases.phrases)), task.config.model.n_prototypes, len(task.train.classes()))
    if task.earlier is None:
        return _from_nothing(task.with_prototypes(found), phrases)
    return _from_earlier(task.with_prototypes(found), phrases, task.earlier, task.classes)
