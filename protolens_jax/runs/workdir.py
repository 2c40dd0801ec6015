"""Which run a work folder belongs to, and whether a command may go on with it."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.config import DEFAULTS, Config, flatten
from protolens_jax.data.datasets import TFDS_SOURCES, Dataset, load_dataset
from protolens_jax.data.files import atomically, write_text
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.cache import cache_folder, writable_folder
from protolens_jax.legacy.records import data_options, upgrade_settings
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.runtime.errors import ProtoLensError

FORMAT = 6
LOCK = ".lock"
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
        version, fingerprint, sample = stored.pop("format"), stored.pop("fingerprint"), stored.pop("sample", {})
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise ProtoLensError(f"{record} is damaged, or not from a ProtoLens run. {_ELSEWHERE}") from error
    if version > FORMAT:
        raise ProtoLensError(f"{record} has format {version}, which is too new. Upgrade protolens-jax.")
    return RunRecord(version, fingerprint, dict(flatten(stored)), sample)


def stored_settings(workdir: Path) -> dict[str, Any]:
    """Read the settings that the run was asked for, by today's names."""
    record = read_record(workdir / "config.json")
    return (
        upgrade_settings(record.settings, record.format) if record.format < FORMAT else {**DEFAULTS, **record.settings}
    )


def config_of(workdir: Path) -> Config:
    return Config.of(stored_settings(workdir))


def refuse_changes(workdir: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if changed := [name for name in now if now[name] != then[name] and not name.startswith(FREE_TO_CHANGE)]:
        details = "; ".join(f"{name} was {then[name]!r} and is now {now[name]!r}" for name in changed[:4])
        raise ProtoLensError(f"{workdir} holds a run with a different config: {details}. {_ELSEWHERE}")


def as_settled(workdir: Path, config: Config) -> Config:
    """Replace `auto` in `config` by what it came to mean when the run began."""
    if not (workdir / "config.json").is_file():
        return config
    then, now = config_of(workdir).flat(), config.flat()
    return config.updated({name: then[name] for name in ("encoder.name", "encoder.dtype") if now[name] == "auto"})


def stored_sample(workdir: Path) -> dict[str, int] | None:
    """The sample that a run took for want of an accelerator, which may be none at all, or None if it has not begun."""
    record = workdir / "config.json"
    return read_record(record).sample if record.is_file() else None


def format_of(workdir: Path) -> int:
    """The format of the run in this folder, which is today's if it has not begun."""
    record = workdir / "config.json"
    return read_record(record).format if record.is_file() else FORMAT


def load_data(workdir: Path, config: Config) -> Dataset:
    """Load a run's data, with the same texts, sample and split as when it began."""
    cache = cache_folder(config.encoder.cache_dir)
    if config.data.name in TFDS_SOURCES and not (config.data.path or config.data.download_dir):
        writable_folder(cache, "tfds")
    return load_dataset(config.data, config.train.seed, cache, **data_options(format_of(workdir)))


def held_out_rows(workdir: Path) -> Examples:
    """The run's test split, loaded again."""
    config, fingerprint = config_of(workdir), read_record(workdir / "config.json").fingerprint
    try:
        data = load_data(workdir, config)
    except ProtoLensError as error:
        raise ProtoLensError(f"The run's data is out of reach, so pass --data=FILE. {error}") from error
    if not fingerprint.startswith(data.fingerprint()):
        raise ProtoLensError(f"The data of {workdir} has changed since the run. Pass --data=FILE.")
    return data.test


def check_workdir(workdir: Path, config: Config, fingerprint: str | None = None) -> None:
    """Refuse a folder that holds anything but this same run. `fingerprint` stands for its data and encoder."""
    record = workdir / "config.json"
    if not record.exists():
        if workdir.exists() and (not workdir.is_dir() or any(p.name[0] != "." for p in workdir.iterdir())):
            raise ProtoLensError(f"{workdir} exists and is not a ProtoLens run. Pass a new or empty --workdir.")
        return
    refuse_changes(workdir, stored_settings(workdir), config.flat())
    if fingerprint not in (None, read_record(record).fingerprint):
        raise ProtoLensError(f"{workdir} holds a run on different data, encoder weights or extensions. {_ELSEWHERE}")


def reader_of(workdir: Path) -> Path | None:
    """Give the opinion reader's weights for this run. One that has a checkpoint keeps what it began with, if any."""
    if (workdir / READER).exists():
        return workdir / READER
    return None if any(workdir.glob("checkpoints/[0-9]*")) else WEIGHTS


def keep_reader(workdir: Path) -> None:
    """Copy the reader's weights, so that the run can go on after they have been trained again."""
    if not (workdir / READER).exists():
        with atomically(workdir / READER) as draft:
            shutil.copyfile(WEIGHTS, draft)


def claim_workdir(workdir: Path, config: Config, fingerprint: str, sample: Mapping[str, int]) -> None:
    if not (workdir / "config.json").exists():
        sections = {name: vars(section) for name, section in vars(config).items()}
        write_text(
            workdir / "config.json",
            json.dumps({"format": FORMAT, "fingerprint": fingerprint, "sample": sample, **sections}, indent=2),
        )
