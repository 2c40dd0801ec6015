"""Scores of a classifier on labelled texts."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score


def probabilities(logits: np.ndarray) -> np.ndarray:
    return softmax(logits.astype(np.float64), axis=1) if len(logits) else logits.astype(np.float64)


def measure(logits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """Plain JSON values. The confusion matrix has a row for each true class, in the order of `classes`.

    Macro F1 is over the classes that occur or are predicted. AUC is the mean one-against-rest AUC of the
    classes that occur, and None if only one does.
    """
    predicted, chances, numbers = logits.argmax(axis=1), probabilities(logits), np.arange(len(classes))
    precision, recall, f1, support = precision_recall_fscore_support(labels, predicted, labels=numbers, zero_division=0)
    areas = [
        roc_auc_score(labels == number, chances[:, number]) for number in numbers if 0 < support[number] < len(labels)
    ]
    return {
        "rows": len(labels),
        "accuracy": float((predicted == labels).mean()),
        "macro_f1": float(f1[np.union1d(labels, predicted)].mean()),
        "auc": float(np.mean(areas)) if areas else None,
        "classes": classes.tolist(),
        "per_class": {
            str(name): {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(n)}
            for name, p, r, f, n in zip(classes.tolist(), precision, recall, f1, support, strict=True)
        },
        "confusion_matrix": confusion_matrix(labels, predicted, labels=numbers).tolist(),
    }
