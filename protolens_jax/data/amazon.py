"""Amazon polarity reviews from the Hugging Face hub. Of its four million rows, a sample fetches and keeps few."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet
from huggingface_hub import snapshot_download

from protolens_jax.config.settings import DataConfig
from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.tables import Labelled
from protolens_jax.runtime.errors import ProtoLensError, first_line

_AMAZON_REPOSITORY = "fancyzhx/amazon_polarity"
_AMAZON_REVISION = "9d9c45c18f8c3cf1b23a3c27917b60cbf28f3289"
_AMAZON_CLASSES = ("negative", "positive")


def _download_files(name: str) -> list[Path]:
    """Download the files whose names start with `name`, in order. The hub's cache keeps them."""
    try:
        pattern = f"{name}-*.parquet"
        folder = snapshot_download(
            _AMAZON_REPOSITORY, repo_type="dataset", revision=_AMAZON_REVISION, allow_patterns=f"*{pattern}"
        )
        files = sorted(Path(folder).rglob(pattern))
        if not files:
            raise FileNotFoundError(f"it has no {name} file")
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise ProtoLensError(
            f"Could not fetch {_AMAZON_REPOSITORY} from the Hugging Face hub ({first_line(error)}). "
            "Point data.path at a folder with train and test tables instead."
        ) from error
    return files


def _take_sample(files: Sequence[Path], size: int, seed: int) -> Labelled:
    """A stratified sample, chosen from the labels alone. No other row becomes a Python object."""
    labels = np.concatenate([pyarrow.parquet.read_table(path, columns=["label"])["label"] for path in files])
    kept = stratified_sample(Examples([""] * len(labels), labels), size, seed).rows() - 1
    texts = TextSpool()
    first = 0
    for path in files:
        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(2000, columns=["title", "content"]):
                start, stop = np.searchsorted(kept, [first, first + len(batch)])
                here = kept[start:stop]
                for number, row in zip(here.tolist(), batch.take(here - first).to_pylist(), strict=True):
                    texts.append("\n".join(filter(None, (row["title"], row["content"]))), number + 1)
                first += len(batch)
    return Labelled(texts, [_AMAZON_CLASSES[label] for label in labels[kept]])


def load_amazon(config: DataConfig, seed: int, *, all_shards: bool) -> tuple[Labelled, Labelled]:
    """The training and test samples. Without `all_shards`, the first training file serves if it is large enough."""
    files = [] if all_shards or not config.max_train else _download_files("train-00000")
    if not files or pyarrow.parquet.read_metadata(files[0]).num_rows < config.max_train:
        files = _download_files("train")
        if f"-of-{len(files):05}" not in files[0].name:  # Offline, the hub's client gives what it has.
            raise ProtoLensError(
                f"Only {len(files)} of the training files of {_AMAZON_REPOSITORY} are here. Check the network."
            )
    return _take_sample(files, config.max_train, seed), _take_sample(_download_files("test"), config.max_test, 0)
