"""IMDB, Yelp and AG News through tensorflow-datasets, without TensorFlow."""

import contextlib
import importlib
import importlib.metadata
import io
import multiprocessing
import os
import sys
import types
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pyarrow.parquet

from protolens_jax.data.spool import TextSpool
from protolens_jax.data.tables import Labelled
from protolens_jax.runtime.errors import ProtoLensError, first_line
from protolens_jax.text.chunks import chunks


class _TfdsSource(NamedTuple):
    builder: str
    archive: str
    classes: tuple[str, ...]
    text: Callable[[dict[str, str]], str]


def _yelp_text(fields: dict[str, str]) -> str:
    """Undo the CSV quoting and the escaped line breaks that the builder leaves in the text."""
    return fields["text"].replace('""', '"').replace('\\"', '"').replace("\\n", "\n")


TFDS_SOURCES = {
    "imdb": _TfdsSource("imdb_reviews", "aclImdb_v1.tar.gz", ("negative", "positive"), lambda fields: fields["text"]),
    "yelp": _TfdsSource("yelp_polarity_reviews", "yelp_review_polarity_csv.tgz", ("negative", "positive"), _yelp_text),
    "ag_news": _TfdsSource(
        "ag_news_subset",
        "ag_news_csv.tar.gz",
        ("World", "Sports", "Business", "Sci/Tech"),
        lambda fields: f"{fields['title']} {fields['description']}",
    ),
}


def _builder(name: str, folder: Path) -> Any:
    tfds = importlib.import_module("tensorflow_datasets")
    importlib.import_module("tensorflow_datasets.text.yelp_polarity")  # Not found by name otherwise.
    # Some calls ask Google's storage for metadata whatever `try_gcs` says.
    importlib.import_module("tensorflow_datasets.core.utils.gcs_utils")._is_gcs_disabled = True  # type: ignore[attr-defined]
    return tfds.builder(TFDS_SOURCES[name].builder, data_dir=folder, try_gcs=False, file_format="parquet")


def _prepare(name: str, folder: Path) -> None:
    """Download and convert. This alters the library's modules, so it runs in a process of its own."""
    builder = _builder(name, folder)
    # The extractor imports TensorFlow only to open files and decode their names.
    extractor: Any = importlib.import_module("tensorflow_datasets.core.download.extractor")
    extractor.tf = types.SimpleNamespace(
        io=types.SimpleNamespace(gfile=types.SimpleNamespace(GFile=io.open)),
        compat=types.SimpleNamespace(as_text=os.fsdecode),
    )
    # The Parquet writer's own batching skips ever more rows after the first 100 of a file, and says nothing.
    adapters: Any = importlib.import_module("tensorflow_datasets.core.file_adapters")
    adapters._batched = lambda examples, size: chunks(examples, size, size, lambda _: 1)
    download = importlib.import_module("tensorflow_datasets.core.download")
    if (folder / "manual" / TFDS_SOURCES[name].archive).exists():
        # A download must match the published checksum. The user's own archive may be a subset or a repack.
        download.DownloadManager._register_or_validate_checksums = lambda *args, **options: None
    config = download.DownloadConfig(manual_dir=folder / "manual", try_download_gcs=False)
    with contextlib.redirect_stdout(sys.stderr):
        builder.download_and_prepare(download_config=config)


def _read_examples(files: list[Any]) -> Iterator[tuple[dict[str, str], int]]:
    example = importlib.import_module("tensorflow_datasets.proto").tf_example_pb2.Example
    for path in files:
        with pyarrow.parquet.ParquetFile(os.fspath(path), buffer_size=1 << 20) as file:
            for batch in file.iter_batches(1000, use_threads=False):
                for serialised in batch.column(0).to_pylist():
                    features = dict(example.FromString(serialised).features.feature)
                    label = features.pop("label").int64_list.value[0]
                    yield {key: feature.bytes_list.value[0].decode() for key, feature in features.items()}, label


def load_tfds(name: str, folder: Path) -> tuple[Labelled, Labelled]:
    """The training and test splits. An archive in `folder/manual` is used in place of a download."""
    source = TFDS_SOURCES[name]
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / f"{name}.lock"):
        if not _builder(name, folder).is_prepared():
            try:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    pool.submit(_prepare, name, folder).result()
            except Exception as error:  # Whatever the network, the archive or the library raised.
                raise ProtoLensError(
                    f"Could not prepare {source.builder}: {first_line(error)}. Put {source.archive} in "
                    f"{folder / 'manual'}, or point data.path at a folder with train and test tables."
                ) from error
    info = _builder(name, folder).info
    splits = []
    for split in ("train", "test"):
        texts = TextSpool()
        labels = []
        for fields, label in _read_examples(info.splits[split].filepaths):
            texts.append(source.text(fields))
            labels.append(source.classes[label])
        if len(labels) != info.splits[split].num_examples:
            raise ProtoLensError(
                f"{info.data_dir} holds {len(labels):,} of the {info.splits[split].num_examples:,} {split} rows. "
                "Delete that folder, and the same command will convert the archive again."
            )
        splits.append(Labelled(texts, labels))
    return splits[0], splits[1]
