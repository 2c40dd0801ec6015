"""A work folder in today's format: which run it belongs to, and whether a command may go on with it."""

import dataclasses
import json
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.config.config import Config
from protolens_jax.config.settings import DEFAULTS
from protolens_jax.config.values import flatten
from protolens_jax.data.datasets import Dataset, load_dataset
from protolens_jax.data.files import atomically, write_text
from protolens_jax.data.splits import Examples
from protolens_jax.data.tfds import TFDS_SOURCES
from protolens_jax.encoders.cache_location import cache_folder, writable_folder
from protolens_jax.inference.extensions import Extensions
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.runs.checkpoints import Checkpoints
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.labelled import train_model
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.rows import split_rows
from protolens_jax.training.setup import Setup

FORMAT = 6
LOCK = ".lock"
RECORD = "config.json"
READER = "reader.safetensors"
FREE_TO_CHANGE = (
    "distributed.", "data.path", "data.download_dir", "encoder.cache_dir", "train.checkpoint_every", "train.profile",
)  # fmt: skip
_ELSEWHERE = "Pass another --workdir, or delete this one."


class RunRecord(NamedTuple):
    """A work folder's `config.json`. Its `settings` are by dotted name, as the version that wrote them named them.

    `sample` are those of them that were lowered for want of an accelerator.
    """

    format: int
    fingerprint: str
    settings: dict[str, Any]
    sample: dict[str, int]


def read_record(record: Path) -> RunRecord:
    try:
        stored = json.loads(record.read_bytes())
        version = stored.pop("format")
        fingerprint = stored.pop("fingerprint")
        sample = stored.pop("sample", {})
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise ProtoLensError(f"{record} is damaged, or not from a ProtoLens run. {_ELSEWHERE}") from error
    if version > FORMAT:
        raise ProtoLensError(f"{record} has format {version}, which is too new. Upgrade protolens-jax.")
    return RunRecord(version, fingerprint, dict(flatten(stored)), sample)


class WorkFolder:
    """The folder of a run, which may not have begun. `opening.open_work_folder` makes one.

    A folder that an earlier release began is a subclass, which repeats whatever that release did otherwise.
    """

    def __init__(self, path: Path, record: RunRecord | None) -> None:
        self.path = path
        self.record = record

    def settings(self) -> dict[str, Any]:
        """Give the settings that the run was asked for, by today's names."""
        if self.record is None:
            raise ProtoLensError(f"{self.path / RECORD} is missing, so this is not a whole run.")
        return {**DEFAULTS, **self.record.settings}

    def config(self) -> Config:
        return Config.of(self.settings())

    def config_to_resume(
        self, recipe_settings: Mapping[str, Any], preset: Mapping[str, Any], flags: Mapping[str, Any]
    ) -> Config | None:
        """Give the config to go on with, or None if the command's own settings say it all."""
        return None

    def settle(self, config: Config, may_sample: Collection[str]) -> Config:
        """Give `config` any sample that the run took, and replace `auto` by what it came to mean when the run began."""
        if self.record is None:
            return config
        sample = {name: rows for name, rows in self.record.sample.items() if name in may_sample}
        then = self.settings()
        now = config.flat()
        chosen = {name: then[name] for name in ("encoder.name", "encoder.dtype") if now[name] == "auto"}
        return config.updated(sample, chosen)

    def refuse_changes(self, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
        fixed = [name for name in now if not name.startswith(FREE_TO_CHANGE)]
        changed = [name for name in fixed if now[name] != then[name]]
        if changed:
            details = "; ".join(f"{name} was {then[name]!r} and is now {now[name]!r}" for name in changed[:4])
            raise ProtoLensError(f"{self.path} holds a run with a different config: {details}. {_ELSEWHERE}")

    def check(self, config: Config, fingerprint: str | None = None) -> None:
        """Refuse a folder that holds anything but this same run. `fingerprint` stands for its data and encoder."""
        path = self.path
        if self.record is None:
            is_empty_folder = path.is_dir() and all(file.name.startswith(".") for file in path.iterdir())
            if path.exists() and not is_empty_folder:
                raise ProtoLensError(f"{path} exists and is not a ProtoLens run. Pass a new or empty --workdir.")
            return
        self.refuse_changes(self.settings(), config.flat())
        if fingerprint not in (None, self.record.fingerprint):
            raise ProtoLensError(f"{path} holds a run on different data, encoder weights or extensions. {_ELSEWHERE}")

    def claim(self, config: Config, fingerprint: str, sample: Mapping[str, int]) -> None:
        """Record the run, unless it has begun already."""
        if self.record is None:
            sections = {name: vars(section) for name, section in vars(config).items()}
            record = {"format": FORMAT, "fingerprint": fingerprint, "sample": sample, **sections}
            write_text(self.path / RECORD, json.dumps(record, indent=2))

    def load_data(self, config: Config, **options: bool) -> Dataset:
        """Load the run's data, with the same texts and sample as when it began."""
        cache = cache_folder(config.encoder.cache_dir)
        if config.data.name in TFDS_SOURCES and not (config.data.path or config.data.download_dir):
            writable_folder(cache, "tfds")
        return load_dataset(config.data, config.train.seed, cache, **options)

    def split_data(self, recipe: Recipe, config: Config, data: Dataset, extensions: Extensions) -> Dataset:
        """Split the training rows as `fit_labelled` does."""
        train, validation = split_rows(recipe, config, data.rows or data.train, data.classes, extensions)
        return dataclasses.replace(data, train=train, validation=validation)

    def code_fingerprint(self, extensions: Extensions) -> list[str]:
        """Give what stands for the user's own code in the run's fingerprint."""
        return [*extensions.names(training=True).values(), *extensions.digests()]

    def complete_parts(self, extensions: Extensions) -> Extensions:
        """Add to the user's own parts any others that the run began with."""
        return extensions

    def test_rows(self) -> Examples:
        """Load the run's test split again."""
        config = self.config()
        try:
            data = self.load_data(config)
        except ProtoLensError as error:
            raise ProtoLensError(f"The run's data is out of reach, so pass --data=FILE. {error}") from error
        if self.record is None or not self.record.fingerprint.startswith(data.fingerprint()):
            raise ProtoLensError(f"The data of {self.path} has changed since the run. Pass --data=FILE.")
        return data.test

    def reader_weights(self) -> Path | None:
        """Give the opinion reader's weights for this run. One with a checkpoint keeps what it began with, if any."""
        if (self.path / READER).exists():
            return self.path / READER
        return None if any(self.path.glob("checkpoints/[0-9]*")) else WEIGHTS

    def keep_reader(self) -> None:
        """Copy the reader's weights, so that the run can go on after they have been trained again."""
        if not (self.path / READER).exists():
            with atomically(self.path / READER) as draft:
                shutil.copyfile(WEIGHTS, draft)

    def open_checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints")

    def train(self, recipe: Recipe, setup: Setup, data: Dataset, monitor: Monitor) -> Fitted:
        return train_model(recipe, setup, monitor)
