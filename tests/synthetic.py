"""A made-up task: filler words, with one phrase planted in each text to give its class away."""

import csv
import itertools
import random
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
ROOT = Path(__file__).parent.parent
TINY_BERT = str(FIXTURES / "encoders" / "bert")

FILLER = [
    *("we", "they", "went", "came", "to", "from", "the", "a", "town", "river", "road", "market", "station", "bridge"),
    *(
        "on",
        "monday",
        "friday",
        "and",
        "then",
        "walked",
        "drove",
        "past",
        "near",
        "old",
        "green",
        "long",
        "after",
        "noon",
    ),
]
PHRASES = {"bad": "filthy broken sink", "good": "lovely sunny terrace", "odd": "purple dancing goat"}


def planted(n, seed=0, classes=("bad", "good")):
    rng = random.Random(seed)
    texts, labels = [], []
    for row in range(n):
        words = rng.choices(FILLER, k=rng.randint(4, 7))
        labels.append(classes[row % len(classes)])
        words.insert(rng.randint(0, len(words)), PHRASES[labels[-1]])
        texts.append(" ".join(words))
    return texts, labels


def write_csv(path, rows, header=("text", "label"), **options):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, **options).writerows([header, *rows])
    return path


def settings(kind):
    """Small and quick, on the tiny random BERT. The transformer reads clauses, as it does by default."""
    shared = {"encoder.name": TINY_BERT, "windows.length": 3}
    shared |= {
        "transformer": {},
        "light": {"encoder.kind": "light"},
        "paper": {"model.score": "rms", "windows.stride": 1, "windows.within_sentences": False, "align.clusters": 8},
    }[kind]
    return {"model.n_prototypes": 6, "train.epochs": 4, "train.batch_size": 16, **shared}


def check_reasons(explanation):
    """Reasons are exact, in order and apart, and their key words lie within them."""
    reasons = explanation.reasons
    for name, logit in explanation.logits.items():
        assert abs(explanation.baseline[name] + sum(r.contributions[name] for r in reasons) - logit) < 1e-4
    assert all(abs(a.support) >= abs(b.support) for a, b in itertools.pairwise(reasons))
    assert all(a.end <= b.start for a, b in itertools.pairwise(sorted(reasons, key=lambda r: r.start)))
    for reason in reasons:
        assert reason.text
        assert all(part.text == explanation.text[part.start : part.end] for part in (reason, *reason.key_words))
        assert all(reason.start <= word.start < word.end <= reason.end for word in reason.key_words)


def finish(process, status=0):
    """The output of a process, which must end with `status`."""
    output, _ = process.communicate(timeout=300)
    assert process.returncode == status, output
    return output


def planted_several(n, seed=0):
    """Texts with none, one, two or all three of the phrases, and a list of labels for each."""
    rng, texts, labels = random.Random(seed), [], []
    for _ in range(n):
        labels.append([label for label in PHRASES if rng.random() < 0.4])
        words = rng.choices(FILLER, k=rng.randint(4, 7))
        for label in labels[-1]:
            words.insert(rng.randint(0, len(words)), PHRASES[label])
        texts.append(" ".join(words))
    return texts, labels


def rated(n, seed=0):
    """Texts with the bad phrase for one star, the good one for five, and the odd one for three."""
    texts, labels = planted(n, seed, list(PHRASES))
    return texts, [{"bad": 1, "odd": 3, "good": 5}[label] for label in labels]
