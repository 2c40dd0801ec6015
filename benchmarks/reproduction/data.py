"""The rows of the five data sets, from the user's folder or else as their presets download them."""

import functools
from pathlib import Path
from typing import NamedTuple

from protolens_jax import ProtoLensError
from protolens_jax.config.settings import DataConfig
from protolens_jax.data.datasets import Dataset, downloads, load_dataset
from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.encoders.cache_location import cache_folder
from reproduction.plan import SAMPLE


class Rows(NamedTuple):
    """What an experiment trains and is tested on. Their `digest` tells them from other rows of the same name."""

    train: Examples
    test: Examples
    digest: str


class DataSets:
    """Reads each set once. One that has a folder of its name within `folder` is read from there."""

    def __init__(self, folder: Path | None) -> None:
        if folder is not None and not folder.is_dir():
            raise ProtoLensError(f"--data must be a folder with a folder for each data set, and {folder} is none.")
        self._folder = folder
        self._load = functools.cache(self._read)

    def _config(self, name: str) -> DataConfig:
        is_given = self._folder is not None and (self._folder / name).is_dir()
        return DataConfig(name=name, path=str(Path(self._folder or "", name)) if is_given else "")

    def can_read(self, name: str) -> bool:
        return bool(self._config(name).path) or self.is_downloaded(name)

    def is_downloaded(self, name: str) -> bool:
        return downloads(self._config(name))

    def _read(self, name: str) -> tuple[Dataset, str]:
        data = load_dataset(self._config(name), 0, cache_folder(""))
        if len(data.classes) != 2 or data.targets.several:
            raise ProtoLensError(f"Each of the paper's data sets has two classes, and {name} has {len(data.classes)}.")
        return data, data.fingerprint()[:12]

    def rows(self, name: str, *, sampled: bool) -> Rows:
        """A sample is stratified, and the same for every model and seed."""
        data, digest = self._load(name)
        n_train, n_test = SAMPLE if sampled else (0, 0)
        train = stratified_sample(data.rows or data.train, n_train, 0)
        return Rows(train, stratified_sample(data.test, n_test, 0), digest)
