"""Amazon polarity reviews from the Hugging Face hub. Of its four million rows, a sample fetches and keeps few."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet
from huggingface_hub import snapshot_download

from protolens_jax.config import DataConfig
from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.tables import Labelled
from protolens_jax.runtime.errors import ProtoLensError, first_line

_REPOSITORY = "fancyzhx/amazon_polarity"
_CLASSES = ("negative", "positive")


def _fetched(name: str) -> list[Path]:
    """The files whose names start so, in order. The hub's cache keeps them."""
    try:
        folder = Path(snapshot_download(_REPOSITORY, repo_type="dataset", allow_patterns=f"*{name}-*.parquet"))
        if not (files := sorted(folder.rglob(f"{name}-*.parquet"))):
            raise FileNotFoundError(f"it has no {name} file")
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        raise ProtoLensError(
            f"Could not fetch {_REPOSITORY} from the Hugging Face hub ({first_line(error)}). "
            "Point data.path at a folder with train and test tables instead."
        ) from error
    return files


def _sample(files: Sequence[Path], size: int, seed: int) -> Labelled:
    """A stratified sample, chosen from the labels alone. No other row becomes a Python object."""
    labels = np.concatenate([pyarrow.parquet.read_table(path, columns=["label"])["label"] for path in files])
    kept = stratified_sample(Examples([""] * len(labels), labels), size, seed).rows() - 1
    texts, first = TextSpool(), 0
    for path in files:
        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(2000, columns=["title", "content"]):
                here = kept[slice(*np.searchsorted(kept, [first, first + len(batch)]))]
                for number, row in zip(here.tolist(), batch.take(here - first).to_pylist(), strict=True):
                    texts.append("\n".join(filter(None, (row["title"], row["content"]))), number + 1)
                first += len(batch)
    return Labelled(texts, [_CLASSES[label] for label in labels[kept]])


def load_amazon(config: DataConfig, seed: int, *, all_shards: bool) -> tuple[Labelled, Labelled]:
    """The training and test samples. Without `all_shards`, the first training file serves if it is large enough."""
    files = [] if all_shards or not config.max_train else _fetched("train-00000")
    if not files or pyarrow.parquet.read_metadata(files[0]).num_rows < config.max_train:
        files = _fetched("train")
        if f"-of-{len(files):05}" not in files[0].name:  # Offline, the hub's client gives what it has.
            raise ProtoLensError(
                f"Only {len(files)} of the training files of {_REPOSITORY} are here. Check the network."
            )
    return _sample(files, config.max_train, seed), _sample(_fetched("test"), config.max_test, 0)
