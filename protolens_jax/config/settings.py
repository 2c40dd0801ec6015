"""Every setting, with its default, its range and its meaning.

A new setting goes last in its class, since callers may pass the others by position.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

ENGLISH = "intfloat/e5-small-v2"
LARGE = "intfloat/e5-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TOPICS = "sentence-transformers/all-MiniLM-L6-v2"
"""Summaries group clauses by this encoder. Groups of E5's vectors gather mood and wording instead."""
MAX_TREE_DEPTH = 100
"""A deeper tree could not be read as an explanation."""
MAX_PROTOTYPES = 2000
"""Every window is compared with every prototype, so this bounds the time and the memory."""
LONGEST_CLAUSE = 64
"""The most words in a window that is cut at clauses. The search for the cuts grows with it."""
_LONGEST = 300
"""The most words in a sliding window. Few texts of this length have more tokens than a transformer reads."""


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
    fine_tune: bool = setting(False, "Train the transformer too")
    learning_rate: float = setting(3e-5, "Peak learning rate of a fine-tuned transformer", low=1e-12)
    tuned_layers: int = setting(
        4, "Top layers to tune on short requests if that wins, or with `large` on any texts", high=12
    )


@dataclasses.dataclass(frozen=True)
class WindowConfig:
    length: int = setting(
        0, "Words in a window; 0 takes the average text's, kept from 5 to 12, or 20 for moods", high=_LONGEST
    )
    stride: int = setting(
        0, "0 cuts at clauses; otherwise, most words from one window's start to the next", high=_LONGEST
    )
    within_sentences: bool = setting(True, "Keep each window inside one sentence")
    tight: bool = setting(True, 'Cut clauses at every pause, and skip a leading "and"')
    rules: int = setting(
        5, "Version of the rules that cut and read windows. A stored model may name an earlier one", low=5, high=5
    )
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
    clusters: int = setting(200, "Clusters of k-means", low=1, high=10_000)
    per_cluster: int = setting(50, "Candidates kept nearest to each cluster's centre", low=1)
    top: int = setting(3, "Candidates averaged into a prototype's target", low=1, high=50)
    threshold: float = setting(0.5, "Tau of Eq 9")
    sharpness: float = setting(10.0, "Gamma of Eq 9")
    snap: bool = setting(True, "Finish by moving prototypes onto distinct candidates")
    every: int = setting(1, "Training goes on from the aligned prototypes once in this many epochs", low=1)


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
