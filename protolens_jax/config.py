"""Every setting, with its default, its range and its meaning.

A new setting goes last in its class, since callers may pass the others by position.
"""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

from protolens_jax.errors import ProtoLensError

MAX_TREE_DEPTH = 100
MAX_PROTOTYPES = 2000


def _setting(default: Any, meaning: str, *, low: float = 0, high: float = math.inf, among: str = "") -> Any:
    metadata = {"meaning": meaning, "low": low, "high": high, "among": among.split()}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class DataConfig:
    name: str = _setting(
        "table", "Public data set to load", among="table imdb yelp amazon ag_news hotel steam rotten_tomatoes"
    )
    path: str = _setting("", "Folder with `train` and `test` tables, used in place of `data.name`")
    text_column: str = _setting("", "Column of the texts; empty finds it by name")
    label_column: str = _setting("", "Column of the labels; empty finds it by name")
    max_train: int = _setting(0, "Size of a stratified sample of the training rows; 0 takes all")
    max_test: int = _setting(0, "Size of a stratified sample of the test rows; 0 takes all")
    validation_fraction: float = _setting(0.1, "Share of training rows held out to pick the model", low=0.01, high=0.5)
    download_dir: str = _setting("", "Where tensorflow-datasets keeps its files; empty is inside the cache folder")


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    kind: str = _setting("transformer", "`light` brings its own defaults", among="transformer light")
    name: str = _setting("intfloat/e5-small-v2", "Hub name or folder of the transformer; `light` is distilled from it")
    dtype: str = _setting("float32", "Type of the transformer's matrix products", among="float32 bfloat16")
    cache_dir: str = _setting("", "Cache folder; empty is `$PROTOLENS_CACHE`, or else `~/.cache/protolens`")
    mode: str = _setting("auto", "Encode windows once, to disk, or inside each step", among="auto cached streaming")
    max_cache_gb: float = _setting(20.0, "`auto` streams when the embeddings would take more disk than this")
    fine_tune: bool = _setting(False, "Train the transformer too")
    learning_rate: float = _setting(3e-5, "Peak learning rate of a fine-tuned transformer", low=1e-12)
    rematerialise: bool = _setting(True, "Recompute layers in the backward pass when fine-tuning, to save memory")
    light_dim: int = _setting(64, "Width of the light encoder", low=2, high=1024)
    light_vocabulary: int = _setting(40_000, "Most words in the light encoder's table", low=10, high=1_000_000)
    word_dropout: float = _setting(0.1, "Share of words hidden from the light encoder in training", high=0.9)
    lexicon: bool = _setting(False, "Add a window's naive Bayes odds to its embedding; not with `light` or `literal`")


@dataclasses.dataclass(frozen=True)
class WindowConfig:
    length: int = _setting(0, "Words in a window; 0 takes the average text's, kept from 5 to 12", high=64)
    stride: int = _setting(0, "0 cuts at clauses; otherwise, most words from one window's start to the next", high=64)
    within_sentences: bool = _setting(True, "Keep each window inside one sentence")
    tight: bool = _setting(True, 'Cut clauses at every pause, and skip leading filler such as "and it was"')
    rules: int = _setting(2, "Version of the rules that cut and read windows", low=1, high=2)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    n_prototypes: int = _setting(0, "K; 0 chooses it from the rows and classes", high=MAX_PROTOTYPES)
    components: int = _setting(4, "M, the most Gaussians for one prototype in one text", low=1, high=16)
    means: str = _setting("peaks", "Where the Gaussians' means come from", among="peaks mlp")
    ramp: float = _setting(0.5, "R of Eq 8, in windows", low=0.5)
    max_width: float = _setting(0.5, "Upper bound on a Gaussian's width, in windows", low=0.5)
    cutoff: float = _setting(0.1, "Components below this share of the heaviest are left out of the span", high=0.99)
    score: str = _setting(
        "nearest",
        "A prototype's matches where it is the nearest of its class, all its matches, or RMSNorm of its span's cosine",
        among="nearest matches rms",
    )
    match_threshold: float = _setting(0.25, "The cosine above which a window is a match", high=0.95)
    adapter: bool = _setting(True, "Centre the embeddings and pass them through a residual MLP")
    signed: bool = _setting(True, "Let a prototype count only for the class that its phrase came from")
    dropout: float = _setting(
        0.1, "Share of the adapter's units dropped in training; it scales the noise too", high=0.9
    )
    head: str = _setting("linear", "`tree` replaces the head by a decision tree after training", among="linear tree")
    tree_depth: int = _setting(6, "Most questions on a path through the tree", low=1, high=MAX_TREE_DEPTH)
    span_embedding: str = _setting(
        "mean", "Eq 1 as the mean of a span's windows, or as one more encoder pass for each", among="mean literal"
    )
    extra_cutoff: float = _setting(0.0, "Added to `model.cutoff` where a component is one window", high=0.99)

    @property
    def competes(self) -> bool:
        """Whether the score is `nearest`. Under a tree, free weights or an MLP's means, `matches` stands in for it."""
        return self.score == "nearest" and self.means == "peaks" and self.signed and self.head == "linear"

    @property
    def full_cutoff(self) -> float:
        one_window = self.means == "peaks" and self.ramp + self.max_width <= 1
        return min(self.cutoff + self.extra_cutoff * one_window, 0.99)


@dataclasses.dataclass(frozen=True)
class LossConfig:
    gmm: float = _setting(0.1, "Alpha of Eq 15")
    diversity: float = _setting(1e-3, "Beta of Eq 15")
    sparsity: float = _setting(1e-3, "Lambda of Eq 13")
    temperature: float = _setting(0.1, "Of the softmax that weights positions in Eq 12", low=1e-3)
    pull: float = _setting(1.0, "Weight of the loss that pulls each prototype to its candidate")
    adversary: float = _setting(0.0, "How far a training text's word vectors are moved against its label; `light` only")
    drift: float = _setting(0.5, "Weight of the loss that keeps windows near their encoder's meaning; `nearest` only")


@dataclasses.dataclass(frozen=True)
class AlignConfig:
    enabled: bool = _setting(True, "Apply Eq 9-11 after each epoch")
    candidates: str = _setting("windows", "The kind of text that a prototype stands for", among="windows sentences")
    sample: int = _setting(30_000, "Most phrases that are clustered to find candidates", low=2, high=2_000_000)
    clusters: int = _setting(200, "Clusters of k-means", low=1, high=10_000)
    per_cluster: int = _setting(50, "Candidates kept nearest to each cluster's centre", low=1)
    top: int = _setting(3, "Candidates averaged into a prototype's target", low=1, high=50)
    threshold: float = _setting(0.5, "Tau of Eq 9")
    sharpness: float = _setting(10.0, "Gamma of Eq 9")
    snap: bool = _setting(True, "Finish by moving prototypes onto distinct candidates")


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    epochs: int = _setting(0, "Passes over the training rows; 0 chooses 3 to 10 by the amount of text")
    batch_size: int = _setting(32, "Texts in a step, over all devices", low=1, high=65_536)
    learning_rate: float = _setting(3e-3, "Peak learning rate of AdamW", low=1e-12)
    schedule: str = _setting("cosine", "Warm-up and cosine decay, or 0.9 times every 10 epochs", among="cosine steps")
    weight_decay: float = _setting(0.01, "Of AdamW")
    class_weight: str = _setting("none", "`balanced` makes each class count the same", among="none balanced")
    accumulate: int = _setting(1, "Pieces that a batch is split into, to save memory", low=1, high=1024)
    seed: int = _setting(0, "Of the split, the initial values, the order of rows and dropout", high=2**32 - 1)
    checkpoint_every: int = _setting(2000, "Steps between checkpoints, besides the end of each epoch", low=1)
    profile: bool = _setting(False, "Record a trace of a few steps for TensorBoard")
    transformer_epochs: int = _setting(0, "If not 0, what `train.epochs=0` stands for with a transformer")


@dataclasses.dataclass(frozen=True)
class DistributedConfig:
    enabled: bool = _setting(False, "Join other processes through `jax.distributed`")
    coordinator: str = _setting("", "`host:port` of process 0; empty lets JAX detect Slurm or a TPU slice")
    processes: int = _setting(1, "Number of processes, with `coordinator`", low=1)
    rank: int = _setting(0, "This process's number, with `coordinator`")


@dataclasses.dataclass(frozen=True)
class Config:
    """All settings. Make one with `Config().updated({"train.epochs": 3})`, which checks them."""

    data: DataConfig = DataConfig()
    encoder: EncoderConfig = EncoderConfig()
    windows: WindowConfig = WindowConfig()
    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    align: AlignConfig = AlignConfig()
    train: TrainConfig = TrainConfig()
    distributed: DistributedConfig = DistributedConfig()

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """A copy with each layer of dotted or nested settings laid over the last.

        A layer that switches to the light encoder gets `LIGHT` laid down just before it.
        """
        values = self.flat()
        for layer in layers:
            changes = {name: _checked(name, value) for name, value in _flatten(layer)}
            if changes.get("encoder.kind") == "light" and values["encoder.kind"] != "light":
                values |= LIGHT | ({"model.score": "rms"} if values["model.score"] == "rms" else {})
            values |= changes
        sections = {
            name: type(section)(**{key: values[f"{name}.{key}"] for key in vars(section)})
            for name, section in vars(self).items()
        }
        config = Config(**sections)
        _check_together(config)
        return config

    def flat(self) -> dict[str, Any]:
        """The settings by dotted name."""
        return dict(_flatten(dataclasses.asdict(self)))


SETTINGS = {
    f"{name}.{field.name}": field for name, section in vars(Config()).items() for field in dataclasses.fields(section)
}

LIGHT: dict[str, Any] = {
    "windows.length": 4,
    "windows.stride": 1,
    "windows.within_sentences": False,
    "model.adapter": False,
    "model.score": "matches",
    "model.max_width": 1.0,
    "model.match_threshold": 0.4,
    "loss.adversary": 0.4,
    "align.candidates": "windows",
    "align.sample": 100_000,
    "align.per_cluster": 250,
    "train.learning_rate": 3e-3,
}

PAPER: Mapping[str, Any] = {
    "encoder.name": "sentence-transformers/all-mpnet-base-v2",
    "encoder.lexicon": False,
    "windows.length": 5,
    "windows.stride": 1,
    "windows.within_sentences": False,
    "windows.rules": 1,
    "model.components": 6,
    "model.means": "mlp",
    "model.ramp": 3.0,
    "model.max_width": 1000.0,
    "model.adapter": False,
    "model.score": "rms",
    "model.signed": False,
    "loss.pull": 0.0,
    "align.candidates": "sentences",
    "align.clusters": 50,
    "align.snap": False,
    "train.epochs": 25,
    "train.batch_size": 16,
    "train.learning_rate": 1e-4,
    "train.schedule": "steps",
}

MIN_USAGE = 0.01
"""Pruning drops the prototypes that are used in a smaller share of the texts."""

_BEFORE_THEY_WERE_SETTINGS = {"windows.tight": False, "windows.rules": 1, "train.transformer_epochs": 6}


def stored_config(settings: Mapping[str, Any]) -> Config:
    """The config of a saved model or run. A setting that is newer than it takes the value that it ran with."""
    return Config().updated(Config().flat() | _BEFORE_THEY_WERE_SETTINGS | dict(_flatten(settings)))


def encoder_settings(choice: str | None) -> dict[str, str]:
    """The settings that `--encoder` and `encoder=` stand for."""
    if choice is None:
        return {}
    return {"encoder.kind": "light"} if choice.lower() == "light" else {"encoder.name": choice}


_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def _flatten(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in layer.items():
        if hasattr(value, "items"):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _converted(kind: Any, value: Any) -> Any:
    """`value` as `kind`. Text is parsed, since flags arrive as text."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    accepted = {int: numbers.Integral, float: numbers.Real, str: str}[kind]
    if isinstance(value, bool) or not (isinstance(value, str | accepted) or hasattr(value, "__fspath__")):
        raise TypeError
    return kind(value)


def _checked(name: str, value: Any) -> Any:
    if name not in SETTINGS:
        same_ending = [known for known in SETTINGS if known.endswith("." + name.rpartition(".")[2])]
        close = same_ending or difflib.get_close_matches(name, SETTINGS, n=1)
        hint = f"Did you mean {' or '.join(close)}?" if close else "`python train.py --help` lists them."
        raise ProtoLensError(f"There is no setting {name!r}. {hint}")
    field = SETTINGS[name]
    kind: Any = field.type
    try:
        value = _converted(kind, value)
    except (KeyError, TypeError, ValueError):
        raise ProtoLensError(f"{name} must be {_KINDS[kind]}, not {value!r}.") from None
    among, low, high = (field.metadata[key] for key in ("among", "low", "high"))
    if among and value not in among:
        raise ProtoLensError(f"{name} must be one of {', '.join(among)}, not {value!r}.")
    if kind in (int, float) and not (low <= value <= high and value != math.inf):
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ProtoLensError(f"{name} must be {allowed}, not {value}.")
    return value


def _check_together(config: Config) -> None:
    encoder, windows, cluster = config.encoder, config.windows, config.distributed
    light, literal = encoder.kind == "light", config.model.span_embedding == "literal"
    faults = {
        f"windows.stride ({windows.stride}) must not exceed windows.length ({windows.length}), "
        "or words would be skipped.": 0 < windows.length < windows.stride,
        "model.n_prototypes must be at least 2, or 0 to choose it from the data.": config.model.n_prototypes == 1,
        "The light encoder needs windows.stride=1, windows.within_sentences=false and align.candidates=windows.": light
        and (windows.stride != 1 or windows.within_sentences or config.align.candidates != "windows"),
        "The light encoder needs a windows.length of 1 or more.": light and not windows.length,
        "encoder.fine_tune is for the transformer; the light encoder always trains.": light and encoder.fine_tune,
        "loss.adversary needs the light encoder.": config.loss.adversary > 0 and not light,
        "encoder.mode=cached needs a frozen transformer.": encoder.mode == "cached" and (light or encoder.fine_tune),
        "model.span_embedding=literal needs model.score=rms and a transformer that is not cached.": literal
        and (light or config.model.score != "rms" or encoder.mode == "cached"),
        "train.accumulate must not exceed train.batch_size.": config.train.accumulate > config.train.batch_size,
        "distributed.rank must be below distributed.processes.": cluster.rank >= cluster.processes,
        "distributed.coordinator needs distributed.enabled=true.": bool(cluster.coordinator) and not cluster.enabled,
        "distributed.processes needs distributed.coordinator.": cluster.processes > 1 and not cluster.coordinator,
    }
    for message, found in faults.items():
        if found:
            raise ProtoLensError(message)
