"""Every setting with its default, its range and its meaning; the recipes; and the checks on what a user gives.

This imports no JAX, so `--help` is quick. A new setting goes last in its class, since callers may pass the others by
position.
"""

import dataclasses
import difflib
import math
import numbers
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning

# Every setting, with its default, its range and its meaning.

ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TOPICS = "sentence-transformers/all-MiniLM-L6-v2"
"""Summaries group clauses by this encoder. Groups of E5's vectors gather mood and wording instead."""
MAX_TREE_DEPTH = 100
"""A deeper tree could not be read as an explanation."""
MAX_PROTOTYPES = 2000
"""Every window is compared with every prototype, so this bounds the time and the memory."""


def setting(default: Any, meaning: str, *, low: float = 0, high: float = math.inf, among: str = "") -> Any:
    metadata = {"meaning": meaning, "low": low, "high": high, "among": among.split()}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class DataConfig:
    name: str = setting(
        "table", "Public data set to load", among="table imdb yelp amazon ag_news hotel steam rotten_tomatoes"
    )
    path: str = setting("", "Folder with `train` and `test` tables, used in place of `data.name`")
    text_column: str = setting("", "Column of the texts, or several as `title+body`; empty finds it by name")
    label_column: str = setting("", "Column of the labels; empty finds it by name")
    max_train: int = setting(0, "Size of a stratified sample of the training rows; 0 takes all")
    max_test: int = setting(0, "Size of a stratified sample of the test rows; 0 takes all")
    validation_fraction: float = setting(0.1, "Share of training rows held out to pick the model", low=0.01, high=0.5)
    download_dir: str = setting("", "Where tensorflow-datasets keeps its files; empty is inside the cache folder")
    label_separator: str = setting("", "What divides a cell into several labels; `none` keeps every cell whole")
    encoding: str = setting("utf-8", "Of text files, by any name that Python knows")
    header: bool = setting(True, "Whether a table has a header row; without one, columns go by number from 1")
    sheet: str = setting("", "Sheet of a workbook; empty takes the one with the text column")
    quotes: str = setting("auto", "Whether quotation marks enclose cells, or are ordinary text", among="auto csv text")
    na_labels: str = setting("ask", "What a label such as `NA` or `None` is", among="ask missing class")


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    kind: str = setting(
        "transformer", "`light` trains on a sample, and keeps only a student", among="transformer light"
    )
    name: str = setting("auto", "Hub name or folder of the transformer; `auto` follows the texts' language")
    prompt: str = setting("", "Text before every window, for an encoder that needs a prefix such as `query: `")
    dtype: str = setting(
        "auto",
        "Type of the transformer's matrix products; training makes `auto` definite",
        among="auto float32 bfloat16 int8",
    )
    cache_dir: str = setting("", "Cache folder; empty is `$PROTOLENS_CACHE`, or else `~/.cache/protolens`")
    mode: str = setting("auto", "Encode windows once, to disk, or inside each step", among="auto cached streaming")
    max_cache_gb: float = setting(20.0, "`auto` streams when the embeddings would take more disk than this")
    fine_tune: bool = setting(False, "Train the transformer too")
    learning_rate: float = setting(3e-5, "Peak learning rate of a fine-tuned transformer", low=1e-12)
    rematerialise: bool = setting(True, "Recompute layers in the backward pass when fine-tuning, to save memory")
    tuned_layers: int = setting(4, "Top layers to tune on short requests, if that is affordable and wins", high=12)


@dataclasses.dataclass(frozen=True)
class WindowConfig:
    length: int = setting(
        0, "Words in a window; 0 takes the average text's, kept from 5 to 12, or 20 for moods", high=64
    )
    stride: int = setting(0, "0 cuts at clauses; otherwise, most words from one window's start to the next", high=64)
    within_sentences: bool = setting(True, "Keep each window inside one sentence")
    tight: bool = setting(True, 'Cut clauses at every pause, and skip a leading "and"')
    rules: int = setting(5, "Version of the rules that cut and read windows", low=2, high=5)
    short: int = setting(
        0, "Also make a window of every run of this many words; 3 if chosen for several labels", high=64
    )
    whole: int = setting(0, "A paragraph of up to this many words is one window; 48 if chosen for requests", high=200)
    parts: bool = setting(False, "Read that in parts if it says two things; on where `windows.whole` was chosen")
    ignore: str = setting("", "Clauses that are never read, one on each line")


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """The shape of a `Network`: the `model.*` settings of docs/configuration.md. Give it `n_prototypes`."""

    n_prototypes: int = setting(0, "K; 0 chooses it from the rows and classes", high=MAX_PROTOTYPES)
    components: int = setting(4, "M, the most Gaussians for one prototype in one text", low=1, high=16)
    means: str = setting("peaks", "Where the Gaussians' means come from", among="peaks mlp")
    ramp: float = setting(0.5, "R of Eq 8, in windows", low=0.5)
    max_width: float = setting(0.5, "Upper bound on a Gaussian's width, in windows", low=0.5)
    cutoff: float = setting(0.1, "Components below this share of the heaviest are left out of the span", high=0.99)
    score: str = setting(
        "nearest",
        "`nearest` is the default network. `rms` is the paper's, which scores RMSNorm of each span's similarity",
        among="nearest rms",
    )
    match_threshold: float = setting(0.35, "The cosine above which a window is a match", high=0.95)
    adapter: bool = setting(True, "Compare subject and leaning, or with `rms` a residual MLP's output")
    signed: bool = setting(True, "Let a prototype count only for the class that its phrase came from")
    dropout: float = setting(0.1, "Scales the noise on embeddings in training, or with `rms` the dropout", high=0.9)
    head: str = setting("linear", "`tree` replaces the head by a decision tree after training", among="linear tree")
    tree_depth: int = setting(6, "Most questions on a path through the tree", low=1, high=MAX_TREE_DEPTH)
    span_embedding: str = setting(
        "mean",
        "Eq 1 as the mean of a span's windows, as an encoder pass for each span, or from one over the whole text",
        among="mean literal contextual",
    )


@dataclasses.dataclass(frozen=True)
class LossConfig:
    """The weights of the terms of `total_loss`: the `loss.*` settings of docs/configuration.md."""

    gmm: float = setting(0.1, "Alpha of Eq 15")
    diversity: float = setting(1e-3, "Beta of Eq 15")
    sparsity: float = setting(1e-3, "Lambda of Eq 13")
    temperature: float = setting(0.1, "Of the softmax that weights positions in Eq 12", low=1e-3)
    pull: float = setting(1.0, "Weight of the loss that pulls each prototype to its candidate")


@dataclasses.dataclass(frozen=True)
class AlignConfig:
    enabled: bool = setting(True, "Apply Eq 9-11 after each epoch")
    candidates: str = setting("windows", "The kind of text that a prototype stands for", among="windows sentences")
    sample: int = setting(30_000, "Most phrases that prototypes are chosen among", low=2, high=2_000_000)
    clusters: int = setting(200, "Clusters of k-means", low=1, high=10_000)
    per_cluster: int = setting(50, "Candidates kept nearest to each cluster's centre", low=1)
    top: int = setting(3, "Candidates averaged into a prototype's target", low=1, high=50)
    threshold: float = setting(0.5, "Tau of Eq 9")
    sharpness: float = setting(10.0, "Gamma of Eq 9")
    snap: bool = setting(True, "Finish by moving prototypes onto distinct candidates")


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    epochs: int = setting(0, "Passes over the training rows; 0 chooses them by the amount of text")
    batch_size: int = setting(32, "Texts in a step, over all devices", low=1, high=65_536)
    learning_rate: float = setting(3e-3, "Peak learning rate of AdamW", low=1e-12)
    schedule: str = setting("cosine", "Warm-up and cosine decay, or 0.9 times every 10 epochs", among="cosine steps")
    weight_decay: float = setting(0.01, "Of AdamW")
    class_weight: str = setting("none", "`balanced` makes each class count the same", among="none balanced")
    accumulate: int = setting(1, "Pieces that a batch is split into, to save memory", low=1, high=1024)
    seed: int = setting(0, "Of the split, the initial values, the order of rows and dropout", high=2**32 - 1)
    checkpoint_every: int = setting(2000, "Steps between checkpoints, besides the end of each epoch", low=1)
    profile: bool = setting(False, "Record a trace of a few steps for TensorBoard")


@dataclasses.dataclass(frozen=True)
class DistributedConfig:
    enabled: bool = setting(False, "Join other processes through `jax.distributed`")
    coordinator: str = setting("", "`host:port` of process 0; empty lets JAX detect Slurm or a TPU slice")
    processes: int = setting(1, "Number of processes, with `coordinator`", low=1)
    rank: int = setting(0, "This process's number, with `coordinator`")


SECTIONS: Mapping[str, Any] = {
    "data": DataConfig, "encoder": EncoderConfig, "windows": WindowConfig, "model": ModelConfig, "loss": LossConfig,
    "align": AlignConfig, "train": TrainConfig, "distributed": DistributedConfig,
}  # fmt: skip
SETTINGS = {f"{name}.{field.name}": field for name, kind in SECTIONS.items() for field in dataclasses.fields(kind)}
DEFAULTS: Mapping[str, Any] = {name: field.default for name, field in SETTINGS.items()}


MIN_USAGE = 0.01
"""Pruning drops the prototypes that are used in a smaller share of the texts."""


# Check one setting's name and value.

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def flatten(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in layer.items():
        if hasattr(value, "items"):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _converted(kind: Any, value: Any) -> Any:
    """Convert `value` to `kind`. Text is parsed, since flags arrive as text."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    accepted = {int: numbers.Integral, float: numbers.Real, str: str}[kind]
    if isinstance(value, bool) or not (isinstance(value, str | accepted) or hasattr(value, "__fspath__")):
        raise TypeError
    return kind(value)


def checked(name: str, value: Any) -> Any:
    """Convert `value` to the type of the setting `name`, or refuse it."""
    if name not in SETTINGS:
        same_ending = [known for known in SETTINGS if known.endswith("." + name.rpartition(".")[2])]
        close = same_ending or difflib.get_close_matches(name, SETTINGS, n=1)
        hint = f"Did you mean {' or '.join(close)}?" if close else "`python train.py --help` lists them."
        raise ProtoLensError(f"There is no setting {name!r}. {hint}")
    field = SETTINGS[name]
    kind: Any = type(field.default)
    try:
        value = _converted(kind, value)
    except (KeyError, TypeError, ValueError):
        raise ProtoLensError(f"{name} must be {_TYPE_NAMES[kind]}, not {value!r}.") from None
    among, low, high = (field.metadata[key] for key in ("among", "low", "high"))
    if among and value not in among:
        raise ProtoLensError(f"{name} must be one of {', '.join(among)}, not {value!r}.")
    if kind in (int, float) and not (low <= value <= high and value != math.inf):
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ProtoLensError(f"{name} must be {allowed}, not {value}.")
    return value


# The recipes. The default one is the settings' own defaults, and the paper's is a change to them.


class Recipe(dict[str, Any]):
    """Settings that lie beneath the user's own, in whatever order the two are given."""


PAPER = Recipe(
    {
        "encoder.name": "sentence-transformers/all-mpnet-base-v2",
        "windows.length": 5,
        "windows.stride": 1,
        "windows.within_sentences": False,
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
)


def is_light(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("encoder.kind") == "light")


def encoder_settings(choice: str | None) -> dict[str, str]:
    """The settings that `--encoder` and `encoder=` stand for."""
    if choice is None:
        return {}
    return {"encoder.kind": "light"} if choice.lower() == "light" else {"encoder.name": choice}


def encoder_choice(settings: Mapping[str, Any]) -> str:
    """The `--encoder` that stands for these settings."""
    return "light" if is_light(settings) else str(settings["encoder.name"])


def recipe_suffix(settings: Mapping[str, Any]) -> str:
    """What the encoder's recipe adds to the name of a work folder."""
    return "-light" * is_light(settings)


def recipe_named(name: object) -> Recipe:
    if name not in (None, "default", "paper"):
        raise ProtoLensError(f"The recipe must be 'default' or 'paper', not {name!r}.")
    return PAPER if name == "paper" else Recipe()


def layered(base: Mapping[str, Any], recipes: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `recipes` over `base`, and the user's `own` settings over both."""
    settings = {**base, **recipes}
    if own.get("model.span_embedding") == "contextual":  # No other score reads a span's embedding.
        settings["model.score"] = "rms"
    if "windows.length" in recipes:  # A recipe's window grows to hold the user's stride.
        settings["windows.length"] = max(settings["windows.length"], own.get("windows.stride", 0))
    return {**settings, **own}


# All settings together: recipes first, then the user's own, checked against each other.


@dataclasses.dataclass(frozen=True)
class Config:
    """All settings. `configure` makes one from what a user gave, and `updated` changes one."""

    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    encoder: EncoderConfig = dataclasses.field(default_factory=EncoderConfig)
    windows: WindowConfig = dataclasses.field(default_factory=WindowConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    loss: LossConfig = dataclasses.field(default_factory=LossConfig)
    align: AlignConfig = dataclasses.field(default_factory=AlignConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    distributed: DistributedConfig = dataclasses.field(default_factory=DistributedConfig)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Config":
        """Build a config from every setting by its dotted name, as a model holds them. They are not checked."""
        return cls(
            **{
                name: kind(**{field.name: settings[f"{name}.{field.name}"] for field in dataclasses.fields(kind)})
                for name, kind in SECTIONS.items()
            }
        )

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """A checked copy with these dotted or nested settings. Recipes go first, then the other layers in order."""
        config = Config.of(layered(self.flat(), *recipes_and_own(layers)))
        _check_together(config)
        return config

    def flat(self) -> dict[str, Any]:
        """The settings by dotted name."""
        return dict(flatten(dataclasses.asdict(self)))


def recipes_and_own(layers: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The checked settings of the layers that are recipes, and those of the others."""
    recipes: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for layer in layers:
        (recipes if isinstance(layer, Recipe) else own).update({n: checked(n, value) for n, value in flatten(layer)})
    return recipes, own


def _check_together(config: Config) -> None:
    windows, cluster, encoder, model = config.windows, config.distributed, config.encoder, config.model
    literal, contextual, nearest = (
        model.span_embedding == "literal",
        model.span_embedding == "contextual",
        model.score == "nearest",
    )
    faults = {
        "model.means=mlp and model.signed=false are the paper's, and need model.score=rms.": nearest
        and (model.means != "peaks" or not model.signed),
        "The light recipe's student cannot learn from literal or contextual spans.": encoder.kind == "light"
        and (literal or contextual),
        "model.span_embedding=literal cannot take windows.short.": literal and windows.short > 0,
        "windows.parts needs model.score=nearest and model.adapter=true.": windows.parts
        and not (nearest and model.adapter),
        "encoder.mode=cached needs a frozen transformer.": encoder.mode == "cached" and encoder.fine_tune,
        "model.span_embedding=literal needs model.score=rms and a transformer that is not cached.": literal
        and (encoder.mode == "cached" or nearest),
        "model.span_embedding=contextual needs model.score=rms and a frozen transformer that does not stream.": (
            contextual and (encoder.fine_tune or encoder.mode == "streaming" or nearest)
        ),
        f"windows.stride ({windows.stride}) must not exceed windows.length ({windows.length}), "
        "or words would be skipped.": 0 < windows.length < windows.stride,
        "model.n_prototypes must be at least 2, or 0 to choose it from the data.": config.model.n_prototypes == 1,
        "train.accumulate must not exceed train.batch_size.": config.train.accumulate > config.train.batch_size,
        "distributed.rank must be below distributed.processes.": cluster.rank >= cluster.processes,
        "distributed.coordinator needs distributed.enabled=true.": bool(cluster.coordinator) and not cluster.enabled,
        "distributed.processes needs distributed.coordinator.": cluster.processes > 1 and not cluster.coordinator,
    }
    for message, found in faults.items():
        if found:
            raise ProtoLensError(message)


# Settings that have no effect beside the others, and the notice that a user gets for giving one.

UnusedSettings = Mapping[str, Sequence[str]]
"""Names of settings, by the end of the sentence "It has no effect ..."."""

OUTSIDE_A_RUN: UnusedSettings = {
    "outside train.py": (
        "data.name", "data.path", "data.max_test", "data.download_dir", "train.checkpoint_every", "train.profile",
        "distributed.coordinator", "distributed.processes", "distributed.rank",
    )
}  # fmt: skip


_OF_THE_PAPERS_NETWORK = [
    "model.cutoff", "loss.pull", "loss.diversity", "align.candidates", "align.clusters", "align.per_cluster",
    "align.snap",
]  # fmt: skip


def unused_settings(config: Config, *others: UnusedSettings) -> dict[str, str]:
    """Say why each setting that has no effect in `config` has none. `others` adds reasons from outside the config."""
    data, encoder, model = config.data, config.encoder, config.model
    rules = [
        (bool(data.path), "with data.path", ["data.download_dir"]),
        (not encoder.fine_tune, "without encoder.fine_tune", ["encoder.learning_rate", "encoder.rematerialise"]),
        (encoder.mode != "auto", f"with encoder.mode={encoder.mode}", ["encoder.max_cache_gb"]),
        (encoder.fine_tune, "with encoder.fine_tune", ["encoder.max_cache_gb"]),
        (model.span_embedding != "mean", f"with model.span_embedding={model.span_embedding}", ["encoder.max_cache_gb"]),
        (config.windows.stride > 0, "on sliding windows", ["windows.tight"]),
        (model.score == "nearest", "with model.score=nearest", _OF_THE_PAPERS_NETWORK),
        (model.score == "rms", "with model.score=rms", ["model.match_threshold", "encoder.tuned_layers"]),
        (not model.adapter, "without model.adapter", ["model.dropout"]),
        (model.head != "tree", "without model.head=tree", ["model.tree_depth"]),
        (not config.loss.gmm, "with loss.gmm=0", ["loss.sparsity", "loss.temperature"]),
        (not config.align.enabled, "without align.enabled", ["align.top", "align.threshold", "align.sharpness"]),
    ]
    reasons = {name: reason for applies, reason, names in rules if applies for name in names}
    for unused in others:
        reasons |= {name: reason for reason, names in unused.items() for name in names}
    return reasons


def configure(*layers: Mapping[str, Any], unused: Sequence[UnusedSettings] = ()) -> Config:
    """The config that a user asked for, with a notice for each of their changes to a recipe that has no effect."""
    config, (recipes, own) = Config().updated(*layers), recipes_and_own(layers)
    usual = layered(DEFAULTS, recipes, {})
    reasons = unused_settings(config, *unused)
    for name, value in own.items():
        if name in reasons and value != usual.get(name, 0):
            warnings.warn(f"The setting {name} has no effect {reasons[name]}.", ProtoLensWarning, stacklevel=4)
    return config
