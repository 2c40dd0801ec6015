"""The real loaders, on small archives in the original layouts. Nothing is downloaded."""

import io
import tarfile

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from protolens_jax import ProtoLensError
from protolens_jax.config import DataConfig
from protolens_jax.data import datasets
from protolens_jax.data.batches import plan_epoch
from protolens_jax.data.splits import Examples, hold_out, stratified_sample
from protolens_jax.data.tfds import SOURCES

YELP = '"1","Not ""good"".\\nAt all"\n"2","Tasty"\n'
NEWS = '"1","Talks","End today"\n"4","Chips","Get, faster"\n'
PAIRS = 175  # Enough for several of the batches of 100 rows in which the library writes a split.
ARCHIVES = {
    "imdb": {
        f"aclImdb/{split}/{kind}/{n}_1.txt": f"{kind}<br />film"
        for split, kinds in {"train": ["neg", "pos", "unsup"], "test": ["neg", "pos"]}.items()
        for kind in kinds
        for n in range(PAIRS)
    },
    "yelp": {f"yelp_review_polarity_csv/{split}.csv": YELP * PAIRS for split in ("train", "test")},
    "ag_news": {f"ag_news_csv/{split}.csv": NEWS * PAIRS for split in ("train", "test")},
}
EXPECTED = {
    "imdb": {("neg<br />film", "negative"), ("pos<br />film", "positive")},
    "yelp": {('Not "good".\nAt all', "negative"), ("Tasty", "positive")},
    "ag_news": {("Talks End today", "World"), ("Chips Get, faster", "Sci/Tech")},
}


def pairs(data, part):
    return set(zip(part.texts, data.classes[part.labels], strict=True))


@pytest.mark.parametrize("name", ARCHIVES)
def test_tensorflow_datasets(name, tmp_path):
    (tmp_path / "tfds" / "manual").mkdir(parents=True)
    with tarfile.open(tmp_path / "tfds" / "manual" / SOURCES[name].archive, "w:gz") as archive:
        for path, content in ARCHIVES[name].items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))
    data = datasets.load_dataset(DataConfig(name=name), 0, tmp_path)
    assert (len(data.train), len(data.validation), len(data.test)) == (315, 35, 350)
    assert pairs(data, data.train) == pairs(data, data.test) == EXPECTED[name]

    (shard,) = (tmp_path / "tfds").rglob("*-test.parquet-*")
    pyarrow.parquet.write_table(pyarrow.parquet.ParquetFile(shard).read()[:200], shard)
    with pytest.raises(ProtoLensError, match="holds 200 of the 350 test rows"):
        datasets.load_dataset(DataConfig(name=name), 0, tmp_path)


def test_amazon_parquet(tmp_path, monkeypatch):
    (tmp_path / "amazon_polarity").mkdir()
    frame = pd.DataFrame({"label": [0, 1] * 2, "title": ["Junk", None] * 2, "content": ["It broke", "Fine"] * 2})
    frame = pd.concat([frame] * 600)  # More than one batch of the reader.
    for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"):
        frame.to_parquet(tmp_path / "amazon_polarity" / f"{name}.parquet")
    monkeypatch.setattr(datasets, "snapshot_download", lambda *args, **options: tmp_path)
    data = datasets.load_dataset(DataConfig(name="amazon"), 0, tmp_path)
    assert (len(data.train) + len(data.validation), len(data.test)) == (4800, 2400)
    assert pairs(data, data.test) == {("Junk\nIt broke", "negative"), ("Fine", "positive")}


def test_quickstart_data(tmp_path):
    data = datasets.load_dataset(DataConfig(name="rotten_tomatoes", max_train=1000), 0, tmp_path)
    assert data.classes.tolist() == ["negative", "positive"]
    assert [np.bincount(part.labels).tolist() for part in (data.train, data.validation, data.test)] == [
        [450] * 2,
        [50] * 2,
        [750] * 2,
    ]
    assert not set(data.test.texts) & {*data.train.texts, *data.validation.texts}
    assert (
        np.mean([label for text, label in zip(data.test.texts, data.test.labels, strict=True) if " dull" in text]) < 0.3
    )


@pytest.mark.parametrize(("name", "where"), [("hotel", "ProtoryNet"), ("steam", "steam-reviews-data")])
def test_data_without_a_loader_says_where_it_is_published(name, where, tmp_path):
    with pytest.raises(ProtoLensError, match=f"{where}.*data.path"):
        datasets.load_dataset(DataConfig(name=name), 0, tmp_path)


def test_samples_are_stratified_and_keep_a_lone_row_for_training():
    examples = Examples([str(row) for row in range(1001)], np.array([0] * 800 + [1] * 200 + [2]))
    assert np.bincount(stratified_sample(examples, 101, 0).labels).tolist() == [80, 20, 1]
    train, validation = hold_out(examples, 0.1, 0)
    assert np.bincount(train.labels).tolist() == [720, 180, 1]
    assert sorted([*train.texts, *validation.texts]) == sorted(examples.texts)


def test_an_epoch_has_every_text_once_on_any_number_of_devices():
    sizes = np.append(np.random.default_rng(0).integers(0, 90, 1002), 20_000)[:, None]
    one, three = (plan_epoch(sizes, 16, devices, np.random.default_rng(1)) for devices in (1, 3))
    assert sorted(np.concatenate([batch.indices for batch in three])) == list(range(1003))
    assert [batch.indices.tolist() for batch in one] == [batch.indices.tolist() for batch in three]
    assert all(
        b.shape[0] % 3 == 0 and b.shape[0] >= len(b.indices) and b.shape[1] >= sizes[b.indices].max() for b in three
    )
    assert max(np.prod(batch.shape) for batch in one) <= 32_768
