"""The real loaders, on small archives in the original layouts. Nothing is downloaded."""

import fnmatch
import io
import re
import tarfile

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from synthetic import finish, write_csv

from protolens_jax import ProtoLensError
from protolens_jax.config.config import Config
from protolens_jax.config.settings import DataConfig
from protolens_jax.data import amazon, datasets
from protolens_jax.data.batches import plan_epoch
from protolens_jax.data.splits import Examples, hold_out, stratified_sample
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.tfds import TFDS_SOURCES
from protolens_jax.runs.opening import open_work_folder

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
# Prepares AG News with every request answered here, as Google Drive answers for a large file.
MOCK_DRIVE = """
import io, pathlib, sys, requests, urllib3
from tensorflow_datasets.core.download import DownloadManager
from protolens_jax.data import tfds
folder = pathlib.Path(sys.argv[1])
PAGE = b'<form action="/download"><input name="id" value="news"><input name="confirm" value="t"></form>'
def send(self, request, **options):
    print("asked", request.url)
    body, headers = PAGE, {}
    if "confirm=t" in request.url:
        body, headers = (folder / "served").read_bytes(), {"Content-Disposition": 'attachment; filename="news.tar.gz"'}
    return self.build_response(request, urllib3.HTTPResponse(io.BytesIO(body), headers, 200, preload_content=False))
requests.adapters.HTTPAdapter.send = send
DownloadManager._register_or_validate_checksums = lambda *args, **options: None
tfds._prepare("ag_news", folder / "tfds")
"""


def pairs(data, part):
    return set(zip(part.texts, data.classes[part.labels], strict=True))


def write_archive(name, path):
    with tarfile.open(path, "w:gz") as archive:
        for member, content in ARCHIVES[name].items():
            entry = tarfile.TarInfo(member)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content.encode()))


@pytest.mark.parametrize("name", ARCHIVES)
def test_tensorflow_datasets(name, tmp_path):
    (tmp_path / "tfds" / "manual").mkdir(parents=True)
    write_archive(name, tmp_path / "tfds" / "manual" / TFDS_SOURCES[name].archive)
    data = datasets.load_dataset(DataConfig(name=name), 0, tmp_path)
    assert (len(data.train), len(data.validation), len(data.test)) == (315, 35, 350)
    assert pairs(data, data.train) == pairs(data, data.test) == EXPECTED[name]

    (shard,) = (tmp_path / "tfds").rglob("*-test.parquet-*")
    pyarrow.parquet.write_table(pyarrow.parquet.ParquetFile(shard).read()[:200], shard)
    with pytest.raises(ProtoLensError, match="holds 200 of the 350 test rows"):
        datasets.load_dataset(DataConfig(name=name), 0, tmp_path)


def test_ag_news_is_downloaded_past_the_confirmation_page_of_google_drive(python, tmp_path):
    write_archive("ag_news", tmp_path / "served")
    output = finish(python("-c", MOCK_DRIVE, tmp_path))
    assert re.findall(r"asked (\S+)", output) == [
        "https://drive.google.com/uc?export=download&id=0Bz8a_Dbh9QhbUDNpeUdjb0wxRms",
        "https://drive.google.com/download?id=news&confirm=t",
    ]
    data = datasets.load_dataset(DataConfig(name="ag_news"), 0, tmp_path)
    assert pairs(data, data.test) == EXPECTED["ag_news"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub with three files of 2,400 Amazon reviews, and the names of those that have been fetched."""
    (tmp_path / "amazon_polarity").mkdir()
    names, fetched = ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"], set()

    def download(repository, *, repo_type, revision, allow_patterns):
        assert re.fullmatch("[0-9a-f]{40}", revision)
        for name in names:
            if fnmatch.fnmatch(f"amazon_polarity/{name}.parquet", allow_patterns):
                contents = [f"{name} {row}" for row in range(2400)]  # More than one batch of the reader.
                frame = pd.DataFrame({"label": [0, 1] * 1200, "title": ["Junk", None] * 1200, "content": contents})
                frame.to_parquet(tmp_path / "amazon_polarity" / f"{name}.parquet")
                fetched.add(name)
        return tmp_path

    monkeypatch.setattr(amazon, "snapshot_download", download)
    return fetched


def test_amazon_parquet(hub, tmp_path):
    data = datasets.load_dataset(DataConfig(name="amazon"), 0, tmp_path)
    assert (len(data.train) + len(data.validation), len(data.test)) == (4800, 2400)
    assert list(data.test.texts[:2]) == ["Junk\ntest-00000-of-00001 0", "test-00000-of-00001 1"]
    assert data.classes[data.test.labels[:2]].tolist() == ["negative", "positive"]


def test_a_sample_of_amazon_fetches_one_file_and_spools_only_its_own_rows(hub, tmp_path, monkeypatch):
    spooled, append = [], TextSpool.append
    monkeypatch.setattr(TextSpool, "append", lambda self, *row: spooled.append(row) or append(self, *row))
    data = datasets.load_dataset(DataConfig(name="amazon", max_train=100, max_test=20), 0, tmp_path)
    assert (hub, len(spooled)) == ({"train-00000-of-00002", "test-00000-of-00001"}, 120)
    assert [int(text.split()[-1]) + 1 for text in data.test.texts] == data.test.rows().tolist()
    assert np.bincount(data.train.labels).tolist() == [45, 45]
    data = datasets.load_dataset(DataConfig(name="amazon", max_train=3000), 0, tmp_path)
    assert len(data.train) + len(data.validation) == 3000


def test_a_part_of_amazon_is_never_taken_for_all_of_it(hub, tmp_path, monkeypatch):
    datasets.load_dataset(DataConfig(name="amazon", max_train=100), 0, tmp_path)
    monkeypatch.setattr(amazon, "snapshot_download", lambda *_, **__: tmp_path)
    with pytest.raises(ProtoLensError, match="Only 1 of the training files"):
        datasets.load_dataset(DataConfig(name="amazon"), 0, tmp_path)


def test_an_older_work_folder_keeps_its_sample_of_amazon(hub, tmp_path):
    (tmp_path / "config.json").write_text('{"format": 2, "fingerprint": ""}')
    config = Config().updated({"data.name": "amazon", "data.max_train": 100, "data.max_test": 20, "train.seed": 3})
    assert (
        open_work_folder(tmp_path).load_data(config).fingerprint()[:16] == "743a46295e8a33ec"
    )  # As the release that wrote format 2 gives it.


def test_ag_news_is_repaired_except_for_a_run_that_began_without_that(tmp_path):
    broken = r"It #39;s  quot;off quot;: AT amp;T pays\\$5 or  #36;6 &lt;b&gt;...&lt;/b&gt; on\Monday"
    for split in ("train", "test"):
        write_csv(tmp_path / f"{split}.csv", [(f"{broken} {row}", "ab"[row % 2]) for row in range(20)])
    config = Config().updated({"data.name": "ag_news", "data.path": str(tmp_path)})
    assert (
        open_work_folder(tmp_path).load_data(config).test.texts[0] == 'It\'s "off": AT&T pays $5 or $6 ... on Monday 0'
    )
    (tmp_path / "config.json").write_text('{"format": 5, "fingerprint": ""}')
    assert open_work_folder(tmp_path).load_data(config).test.texts[0] == f"{broken} 0"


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
