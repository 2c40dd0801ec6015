"""One experiment of `reproduce.py`: what it trains on, how it runs, and where its figures are kept."""

import dataclasses
import functools
import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, read_split, tfidf
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from protolens_jax.config.config import Config
from protolens_jax.config.settings import ENGLISH, DataConfig
from protolens_jax.data.datasets import load_dataset
from protolens_jax.data.files import write_text
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.evaluate.faithfulness import faithfulness
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.recipes.choosing import configure
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.labelled import fit_labelled
from protolens_jax.training.recipe import Recipe

Split = tuple[list[str], list[Any]]
LONG_REVIEW = 100


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`rows` are the first so many of the training and the test split, or all where 0.

    `explained` test texts of `LONG_REVIEW` words or more are measured for faithfulness.
    """

    data: str
    rows: tuple[int, int]
    model: str = "default"
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    explained: int = 0
    lime_samples: int = 0

    @property
    def key(self) -> str:
        parts = self.settings | {"explained": self.explained or None, "lime": self.lime_samples or None}
        shown = (f"{name}={value}" for name, value in sorted(parts.items()) if value is not None)
        rows = "/".join(str(count or "all") for count in self.rows)
        return " ".join([self.data, rows, self.model, *shown])


def _take_first(split: Split, n_rows: int) -> Split:
    """Zero takes all the rows."""
    texts, labels = split
    return (texts[:n_rows], labels[:n_rows]) if n_rows else split


@functools.lru_cache(maxsize=1)
def splits(folder: Path, rows: tuple[int, int]) -> tuple[Split, Split]:
    if folder.name == "rotten_tomatoes":
        data = load_dataset(DataConfig(name=folder.name), 0, folder)
        shuffled = (part.take(np.random.default_rng(0).permutation(len(part))) for part in (data.train, data.test))
        whole = [(list(part.texts), part.labels.tolist()) for part in shuffled]
    else:
        whole = [read_split(folder, split) for split in ("train", "test")]
    train, test = map(_take_first, whole, rows)
    return train, test


def _score_whole_texts(config: Config, train: Split, test: Split) -> float:
    encoder = VectorEncoder(Cutter(), load_pretrained(ENGLISH, dtype=config.encoder.dtype)).cached("", progress=True)
    fitting = encoder.encode(list(map(encoder.cutter.phrase, train[0]))).astype(np.float32)
    held = encoder.encode(list(map(encoder.cutter.phrase, test[0]))).astype(np.float32)
    head = LogisticRegressionCV(Cs=np.logspace(-4, 0, 9), max_iter=500, scoring="accuracy", use_legacy_attributes=False)
    return float(make_pipeline(StandardScaler(), head).fit(fitting, train[1]).score(held, test[1]))


def _score_protolens(
    experiment: Experiment, recipe: Recipe, config: Config, train: Split, test: Split
) -> dict[str, Any]:
    model = fit_labelled(recipe, config, *train, verbose=True).model
    predictor = predictor_of(model, cached=True, progress=True)
    labels = np.searchsorted(model.classes, test[1])
    figures: dict[str, Any] = {
        "accuracy": float(model.targets.correct(predictor.logits(test[0]), labels).mean()),
        "validation": validation_metrics(model)["accuracy"],
        "cosine": float(np.mean([card.examples[0].similarity for card in model.prototypes])),
    }
    if experiment.explained:
        long = [at for at, text in enumerate(test[0]) if len(text.split()) >= LONG_REVIEW]
        long = long[: experiment.explained]
        figures["faithfulness"] = faithfulness(
            predictor, [test[0][at] for at in long], labels[long], top=5, lime_samples=experiment.lime_samples
        )
    return figures


def run(experiment: Experiment, data: Path, dtype: str) -> dict[str, Any]:
    """The experiment's figures on its test rows, with the transformer's products in `dtype`."""
    train, test = splits(data / experiment.data, experiment.rows)
    began = time.perf_counter()
    recipe_name = "paper" if experiment.model == "paper" else None
    recipe, config = configure(recipe_name, experiment.settings, {"encoder.dtype": dtype})
    if experiment.model == "tfidf":
        figures: dict[str, Any] = {"accuracy": float(tfidf().fit(*train).score(*test))}
    elif experiment.model == "whole-text":
        figures = {"accuracy": _score_whole_texts(config, train, test)}
    else:
        figures = _score_protolens(experiment, recipe, config, train, test)
    if experiment.model != "tfidf":
        figures["dtype"] = dtype
    seconds = round(time.perf_counter() - began)
    return figures | {"train": len(train[0]), "test": len(test[0]), "seconds": seconds}


def code_digest() -> str:
    """Changes with any line of the package, or of the experiments."""
    files = [*sorted((ROOT / "protolens_jax").rglob("*.py")), Path(__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


class Results:
    """Figures by experiment, in a JSON file that is rewritten after each one. Only this code's figures count."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._code = code_digest()
        self._figures: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}

    def get(self, experiment: Experiment) -> dict[str, Any] | None:
        figures = self._figures.get(experiment.key, {})
        return figures if figures.get("code") == self._code else None

    def put(self, experiment: Experiment, figures: dict[str, Any]) -> None:
        self._figures[experiment.key] = figures | {"code": self._code}
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(self._figures.items()))
        write_text(self._path, "{\n" + ",\n".join(lines) + "\n}\n")
