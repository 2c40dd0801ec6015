"""What each tuned constant of training is worth, by training again with it turned off.

    python benchmarks/constants.py --data DIR                    # every trial
    python benchmarks/constants.py --data DIR hotel amazon_few

All rows come from training splits. A constant's figures are the changes from the usual model of the same seed, as means
with their standard errors. Results are kept in --out as they arrive, so a stopped run goes on where it was.
"""

import contextlib
import functools
import importlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import pandas as pd
from harness import cached, embeddings, parser
from sklearn.metrics import log_loss, top_k_accuracy_score
from subjects import f1_of_complaints

from protolens_jax import ProtoLensClassifier, ProtoLensRegressor
from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.training.guesser import Guesser

Figures = dict[str, Any]

TURNED_OFF = {
    "class_mlp._NOISE": 0.0,
    "class_mlp._NOISE_BESIDE_A_READER": 1.0,
    "class_mlp._SCARCE": 0.0,
    "class_mlp._FLATTENING": 0.0,
    "class_mlp._RATING_GAIN_BESIDE_A_READER": 1.0,
    "class_mlp._WINDOW_WEIGHT": 0.0,
    "class_mlp._NEUTRAL_CREDIT": 0.0,
    "subject_axes._PRAISE_WEIGHT": 1.0,
    "moods._FLATTENING": 1.0,
    "moods._MOST_MLP_TRUST": 1.0,
    "moods._ROWS_FOR_HALF_TRUST": 0.0,
    "cover._CLEAR_LEANING": 0.0,
    "tuning._SMOOTHING": 0.0,
    "guesser._GUESSED_WEIGHT": 1.0,
    "guesser._SUREST_SHARE": 1.0,
    "guesser._SMOOTHING": 0.0,
    "guesser._STRANGE": 0.0,
    "student._MATCH_WEIGHT": 0.0,
    "student._CHOICE_WEIGHT": 0.0,
    "student._LABEL_WEIGHT": 0.0,
    "student_data._HIDDEN_WORDS": 0.0,
    "student_data._LABEL_ALONE": 1.0,
}
"""Each constant of `protolens_jax.training`, and the value at which it does nothing."""
SIZES = {
    "hotel": (2400, 1200),
    "amazon": (2500, 1500),
    "ag_news": (3000, 2000),
    "banking77": (8000, 2000),
    "yelp_stars": (2000, 1000),
    "steam": (12_000, 6000),
}
"""The rows to learn from, and those to score on."""
UNTUNED = {"encoder.tuned_layers": 0}


class Rows(NamedTuple):
    train: pd.DataFrame
    scored: pd.DataFrame


@functools.cache
def read_rows(folder: Path) -> Rows:
    table = pd.read_csv(folder / "train.csv.gz").dropna(subset=["text"]).sample(frac=1, random_state=0)
    n_train, n_scored = SIZES[folder.name]
    return Rows(table[:n_train], table[n_train : n_train + n_scored])


def fit(rows: pd.DataFrame, seed: int, settings: Mapping[str, Any] = UNTUNED, **more: Any) -> ProtoLensClassifier:
    return ProtoLensClassifier(random_state=seed, settings=dict(settings)).fit(rows.text, rows.label, **more)


def draw_few(rows: pd.DataFrame, each: int, seed: int) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=seed).groupby("label").head(each)


def score_probabilities(probabilities: np.ndarray, classes: np.ndarray, rows: pd.DataFrame) -> Figures:
    return {
        "accuracy": np.mean(classes[probabilities.argmax(axis=1)] == rows.label),
        "log loss": log_loss(rows.label, probabilities, labels=classes),
    }


def score_labels(model: ProtoLensClassifier, rows: pd.DataFrame) -> Figures:
    return score_probabilities(model.predict_proba(rows.text), model.classes_, rows)


def score_sentences(model: ProtoLensClassifier, data: Path) -> Figures:
    """Score sentences on other subjects, which people labelled as negative, neutral or positive."""
    sentences = draw_few(pd.read_csv(data / "mood" / "train.csv.gz"), 700, 0)
    opinions = sentences[sentences.label != "neutral"]
    facts = sentences[sentences.label == "neutral"]
    moves = model.predict_proba(facts.text)[:, 1] - model.predict_proba([""])[0, 1]
    return {"sentences": model.score(opinions.text, opinions.label), "facts that move it": np.mean(np.abs(moves) > 0.2)}


def moods(folder: Path, seed: int, each: int | None = None) -> Figures:
    train, scored = read_rows(folder)
    model = cached(fit(draw_few(train, each, seed) if each else train, seed))
    figures = score_labels(model, scored) | score_sentences(model, folder.parent)
    if folder.name == "hotel" and not each:
        figures["subject F1"] = np.mean(list(f1_of_complaints(list(model.explain(scored.text))).values()))
    return figures


def topics(folder: Path, seed: int, each: int | None = None) -> Figures:
    train, scored = read_rows(folder)
    model = cached(fit(draw_few(train, each, seed) if each else train, seed))
    probabilities = model.predict_proba(scored.text)
    in_top_three = top_k_accuracy_score(scored.label, probabilities, k=3, labels=model.classes_)
    return score_probabilities(probabilities, model.classes_, scored) | {"top three": in_top_three}


def tuned(folder: Path, seed: int) -> Figures:
    train, scored = read_rows(folder)
    return score_labels(fit(train, seed, settings={}), scored)


def rating(folder: Path, seed: int) -> Figures:
    train, scored = read_rows(folder)
    model = cached(ProtoLensRegressor(random_state=seed).fit(train.text, train.label))
    things = ("food", "service", "room", "coffee", "place")
    amazing = model.predict([f"The {thing} was amazing." for thing in things])
    good = model.predict([f"The {thing} was good." for thing in things])
    errors = model.predict(scored.text) - scored.label
    return {"mean error": errors.abs().mean(), '"amazing" over "good"': np.mean(amazing - good)}


def guesses(folder: Path, seed: int, each: int) -> Figures:
    """Learn from a few labelled rows, with the rest unlabelled."""
    train, scored = read_rows(folder)
    few = draw_few(train, each, seed)
    return score_labels(cached(fit(few, seed, unlabelled=train.drop(few.index).text)), scored)


def strangers(folder: Path, seed: int) -> Figures:
    """Mix a bank's requests into the unlabelled texts, and count those that get a guess although they have no class."""
    train, _ = read_rows(folder)
    few = draw_few(train, 8, seed)
    own = train.drop(few.index).text[:1000]
    strange = read_rows(folder.parent / "banking77").train.text[:1000]
    vectors = normalised(embeddings([*few.text, *own, *strange]))
    guesser = Guesser(vectors, np.zeros(len(vectors), bool), several=False)
    found = guesser.guess(np.arange(len(few)), pd.get_dummies(few.label).to_numpy(np.float32))
    return {"strangers with a guess": found.sure[-len(strange) :].mean()}


@functools.cache
def teacher_of(folder: Path, seed: int) -> ProtoLensClassifier:
    return fit(read_rows(folder).train, seed)


def student(folder: Path, seed: int) -> Figures:
    train, scored = read_rows(folder)
    teacher = teacher_of(folder, seed)
    model = teacher.speed_up(train.text, max_loss=None, y=train.label)
    theirs = cached(teacher).explain(scored.text[:500])
    ours = model.explain(scored.text[:500])
    same_prototype = [
        one.reasons[0].prototype == other.reasons[0].prototype
        for one, other in zip(ours, theirs, strict=True)
        if one.reasons and other.reasons
    ]
    return score_labels(model, scored) | {"the teacher's top prototype": np.mean(same_prototype)}


def light(folder: Path, seed: int) -> Figures:
    """The transformer reads about a seventh of the rows, as it does of a large table."""
    train, scored = read_rows(folder)
    with mock.patch("protolens_jax.training.light._TEACHER_WINDOWS", 20_000):
        return score_labels(fit(train, seed, {"encoder.kind": "light"}), scored)


class Trial(NamedTuple):
    """A way to `measure` on some `data`, and the `constants` that it can tell anything of, by how their names start."""

    data: str
    measure: Callable[[Path, int], Figures]
    constants: tuple[str, ...]
    n_seeds: int = 5


OF_ANY_MLP = ("class_mlp._NOISE", "class_mlp._WINDOW", "class_mlp._NEUTRAL")
TRIALS = {
    "hotel": Trial("hotel", moods, (*OF_ANY_MLP, "subject_axes", "moods._FLATTENING", "moods._MOST", "cover")),
    "amazon": Trial("amazon", moods, OF_ANY_MLP),
    "amazon_few": Trial(
        "amazon", functools.partial(moods, each=8), ("class_mlp._SCARCE", "subject_axes", "moods._ROWS")
    ),
    "ag_news": Trial("ag_news", topics, (*OF_ANY_MLP, "cover")),
    "banking77_few": Trial(
        "banking77", functools.partial(topics, each=5), ("class_mlp._SCARCE", "class_mlp._FLATTENING")
    ),
    "banking77_tuned": Trial("banking77", tuned, ("tuning",), n_seeds=4),
    "stars": Trial("yelp_stars", rating, ("class_mlp._RATING",)),
    "banking77_guessed": Trial("banking77", functools.partial(guesses, each=5), ("guesser",), n_seeds=3),
    "strangers": Trial("ag_news", strangers, ("guesser._STRANGE",)),
    "student": Trial("amazon", student, ("student._MATCH", "student._CHOICE"), n_seeds=2),
    "light": Trial("steam", light, ("student._LABEL", "student_data"), n_seeds=2),
}


@contextlib.contextmanager
def turned_off(constant: str) -> Iterator[None]:
    jax.clear_caches()  # A compiled step holds the constants that it was traced with.
    if constant == "none":
        yield
        return
    module, name = constant.split(".")
    with mock.patch.object(importlib.import_module(f"protolens_jax.training.{module}"), name, TURNED_OFF[constant]):
        yield


def run_trial(trial: Trial, data: Path, constant: str, kept: Path) -> pd.DataFrame:
    """Give a row of figures for each seed. Only the seeds that are not yet `kept` are run."""
    runs = json.loads(kept.read_text()) if kept.exists() else []
    with turned_off(constant):
        for seed in range(len(runs), trial.n_seeds):
            runs.append(trial.measure(data / trial.data, seed))
            kept.write_text(json.dumps(runs, default=float))
    return pd.DataFrame(runs)


def describe(runs: pd.DataFrame, number_format: str) -> str:
    return ", ".join(f"{name} {values.mean():{number_format}} ± {values.sem():.3f}" for name, values in runs.items())


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(TRIALS))
    arguments = flags.parse_args()
    keep_compiled_code()
    folder = arguments.out / "constants"
    folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.trials or TRIALS:
        trial = TRIALS[name]
        usual = run_trial(trial, arguments.data, "none", folder / f"{name}.json")
        print(f"{name}: {describe(usual, '.3f')}", flush=True)
        for constant in TURNED_OFF:
            if constant.startswith(trial.constants):
                runs = run_trial(trial, arguments.data, constant, folder / f"{name}-{constant}.json")
                print(f"  without {constant}: {describe(runs - usual, '+.3f')}", flush=True)


if __name__ == "__main__":
    main()
