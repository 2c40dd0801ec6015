"""Train the topic reader's two heads on the frozen encoder, and score them."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPClassifier

from protolens_jax.pretraining.topic_sentences import TopicSentence
from protolens_jax.runtime.tensors import Params
from protolens_jax.topics.heads import Reach, Role, classify, clause_features, word_features
from protolens_jax.topics.reader import WordEncoder

_HIDDEN = 96
_EPOCHS = 12
_WEIGHT_DECAY = 0.03
"""The sentences are few, and with less the heads would learn their very words."""


def _fit_head(features: np.ndarray, labels: Sequence[int]) -> Params:
    network = MLPClassifier([_HIDDEN], alpha=_WEIGHT_DECAY, learning_rate_init=3e-3, max_iter=_EPOCHS, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(features, labels)
    layers = zip(("hidden", "output"), network.coefs_, network.intercepts_, strict=True)
    return {name: {"kernel": kernel.astype(np.float16), "bias": bias} for name, kernel, bias in layers}


def _roles_of(sentences: Sequence[TopicSentence]) -> list[Role]:
    return [role for sentence in sentences for role in sentence.roles]


def train_topic_heads(encode: WordEncoder, sentences: Sequence[TopicSentence]) -> Params:
    encoded = encode([sentence.words for sentence in sentences])
    features = word_features(encoded)
    role_head = _fit_head(features, _roles_of(sentences))
    roles = classify(features, role_head)
    reach_head = _fit_head(clause_features(encoded, roles), [sentence.reach for sentence in sentences])
    return {"roles": role_head, "reaches": reach_head}


def _f1_of_each(truth: Sequence[Role | Reach], probabilities: np.ndarray, items: str) -> dict[str, float]:
    """Score each class that the held-out sentences have."""
    classes = sorted(set(truth))
    scores = f1_score(truth, probabilities.argmax(axis=1), labels=classes, average=None)
    return {f"F1 of {one.name.lower()} {items}": score for one, score in zip(classes, scores, strict=True)}


def validate_topic_heads(encode: WordEncoder, weights: Params, sentences: Sequence[TopicSentence]) -> dict[str, float]:
    encoded = encode([sentence.words for sentence in sentences])
    roles = classify(word_features(encoded), weights["roles"])
    reaches = classify(clause_features(encoded, roles), weights["reaches"])
    of_words = _f1_of_each(_roles_of(sentences), roles, "words")
    return of_words | _f1_of_each([sentence.reach for sentence in sentences], reaches, "clauses")
