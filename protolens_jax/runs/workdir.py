"""Which run a work folder belongs to, and whether a command may go on with it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from protolens_jax.config import PAPER, Config
from protolens_jax.config.recipes import Recipe
from protolens_jax.config.sections import DEFAULTS
from protolens_jax.config.values import checked, flatten, is_retired_setting
from protolens_jax.data.datasets import Dataset, load_dataset
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.cache import cache_folder
from protolens_jax.files import write_text
from protolens_jax.legacy.records import upgrade_settings
from protolens_jax.runtime.errors import ProtoLensError

FORMAT = 5
LOCK = ".lock"
_FREE_TO_CHANGE = (
    "distributed.", "data.path", "data.download_dir", "encoder.cache_dir", "train.checkpoint_every", "train.profile",
)  # fmt: skip
_ELSEWHERE = "Pass another --workdir, or delete this one."


class _Record(NamedTuple):
    """`settings` are by dotted name, as the version that wrote them named them.

    `sample` are those of them that were lowered for want of an accelerator.
    """

    format: int
    fingerprint: str
    settings: dict[str, Any]
    sample: dict[str, int]


def _read_record(record: Path) -> _Record:
    try:
        stored = json.loads(record.read_bytes())
        version, fingerprint, sample = stored.pop("format"), stored.pop("fingerprint"), stored.pop("sample", {})
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise ProtoLensError(f"{record} is damaged, or not from a ProtoLens run. {_ELSEWHERE}") from error
    if version > FORMAT:
        raise ProtoLensError(f"{record} has format {version}, which is too new. Upgrade protolens-jax.")
    return _Record(version, fingerprint, dict(flatten(stored)), sample)


def stored_settings(workdir: Path) -> dict[str, Any]:
    """Those that the run was asked for, by today's names."""
    record = _read_record(workdir / "config.json")
    return (
        upgrade_settings(record.settings, record.format) if record.format < FORMAT else {**DEFAULTS, **record.settings}
    )


def config_of(workdir: Path) -> Config:
    return Config.of(stored_settings(workdir))


def earlier_config(workdir: Path, preset: Sequence[Mapping[str, Any]], flags: Mapping[str, Any]) -> Config | None:
    """That of a run which an earlier release began, if `workdir` holds one. It goes on with the settings that it had.

    The command may name them again, retired ones included, but may not contradict them.
    """
    if not (workdir / "config.json").is_file() or (record := _read_record(workdir / "config.json")).format == FORMAT:
        return None
    named = {
        name: value
        for layer in sorted(preset, key=lambda x: not isinstance(x, Recipe))
        for name, value in flatten(layer)
    }
    if record.format == 1:  # A recipe then overruled the preset.
        named = {name: value for name, value in named.items() if name.startswith("data.")}
    named = {
        name: checked(name, value)
        for name, value in (named | dict(flags)).items()
        if not is_retired_setting(name, value)
    }
    ran_with = stored_settings(workdir) | record.settings
    if ran_with["encoder.kind"] == "light":  # That recipe overruled the paper's.
        named = {name: value for name, value in named.items() if name in flags or name not in PAPER}
    asked = {name: value for name, value in named.items() if value != "auto" and name not in record.sample}
    _refuse_changes(workdir, ran_with, asked)
    return config_of(workdir).updated(
        {name: value for name, value in named.items() if name.startswith(_FREE_TO_CHANGE)}
    )


def _refuse_changes(workdir: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if changed := [name for name in now if now[name] != then[name] and not name.startswith(_FREE_TO_CHANGE)]:
        details = "; ".join(f"{name} was {then[name]!r} and is now {now[name]!r}" for name in changed[:4])
        raise ProtoLensError(f"{workdir} holds a run with a different config: {details}. {_ELSEWHERE}")


def as_settled(workdir: Path, config: Config) -> Config:
    """`config` with what `auto` came to mean when the run began."""
    if not (workdir / "config.json").is_file():
        return config
    then, now = config_of(workdir).flat(), config.flat()
    return config.updated({name: then[name] for name in ("encoder.name", "encoder.dtype") if now[name] == "auto"})


def stored_sample(workdir: Path) -> dict[str, int] | None:
    """The sample that a run took for want of an accelerator, which may be none at all, or None if it has not begun."""
    record = workdir / "config.json"
    return _read_record(record).sample if record.is_file() else None


def is_of_todays_format(workdir: Path) -> bool:
    record = workdir / "config.json"
    return not record.is_file() or _read_record(record).format == FORMAT


def load_data(workdir: Path, config: Config) -> Dataset:
    """A run keeps the split and the sample that its format had."""
    record = workdir / "config.json"
    version = _read_record(record).format if record.is_file() else FORMAT
    cache = cache_folder(config.encoder.cache_dir)
    return load_dataset(config.data, config.train.seed, cache, copies_together=version > 1, all_shards=version < 3)


def held_out_rows(workdir: Path) -> Examples:
    """The run's test split, loaded again."""
    config, fingerprint = config_of(workdir), _read_record(workdir / "config.json").fingerprint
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
    _refuse_changes(workdir, stored_settings(workdir), config.flat())
    if fingerprint not in (None, _read_record(record).fingerprint):
        raise ProtoLensError(f"{workdir} holds a run on different data, encoder weights or extensions. {_ELSEWHERE}")


def claim_workdir(workdir: Path, config: Config, fingerprint: str, sample: Mapping[str, int]) -> None:
    if not (workdir / "config.json").exists():
        sections = {name: vars(section) for name, section in vars(config).items()}
        write_text(
            workdir / "config.json",
            json.dumps({"format": FORMAT, "fingerprint": fingerprint, "sample": sample, **sections}, indent=2),
        )
