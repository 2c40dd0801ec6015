"""What a summary costs and how good its subjects are, beside BERTopic, and the error of a rating.

python benchmarks/summaries.py --data DIR cost yelp_stars       # from an empty cache, and then again
python benchmarks/summaries.py --data DIR peer yelp_stars       # needs bertopic
python benchmarks/summaries.py --data DIR memory imdb           # 200,000 distinct sentences
python benchmarks/summaries.py --data DIR subjects oats         # or oposum; with bertopic, if that is installed
python benchmarks/summaries.py --data DIR ratings yelp_stars
"""

import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, cached, embeddings, measured, parser, print_row, read_split, tfidf, timed
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline

from protolens_jax import ProtoLensRegressor, summarise
from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.config.settings import TOPICS
from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.reader.reader import CUTTER, shipped_reader

MANY_TEXTS = 200_000
MOST_SUBJECTS = 30
HOTEL_SENTENCES = 3000
OF_THE_WHOLE = ("hotel", "None")
"""People gave these categories to sentences that name no subject."""


def time_summaries(table: pd.DataFrame, runs: Sequence[str], *flags: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "texts.csv")
        page = Path(scratch, "summary.html")
        table.to_csv(path)
        for run in runs:
            cost = measured("-c", COMMAND, "summary", path, f"--out={page}", *flags, PROTOLENS_CACHE=f"{scratch}/cache")
            megabytes = page.stat().st_size / 1e6
            print_row([len(table), run, f"{cost.seconds:.0f} s", f"{cost.gigabytes:.2f} GB", f"{megabytes:.1f} MB"])


def cost(folder: Path) -> None:
    time_summaries(pd.read_csv(folder / "train.csv.gz"), ["first", "second"], "--by=month", "--stars=label")


def memory(folder: Path) -> None:
    texts = read_split(folder, "train")[0]
    sentences = dict.fromkeys(text[start:end] for text in texts for start, end in CUTTER.sentence_spans(text))
    table = pd.DataFrame({"text": list(sentences)[:MANY_TEXTS]})
    table["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index % 365, "D")
    table["stars"] = table.index % 5 + 1
    time_summaries(table, ["first"], "--by=month", "--stars=stars")


def peer(folder: Path) -> None:
    """Time BERTopic on the clauses that a summary reads. Finding those is not counted."""
    from bertopic import BERTopic

    texts = read_split(folder, "train")[0]
    reading = shipped_reader().read(texts, cache_folder())
    clauses = [texts[row][start:end] for row, (start, end) in zip(reading.texts, reading.offsets, strict=True)]
    seconds, _ = timed(lambda: BERTopic(embedding_model=TOPICS).fit(clauses))
    print(f"BERTopic on {len(clauses):,} clauses: {seconds:.0f} s")


def tables_with_categories(folder: Path) -> list[pd.DataFrame]:
    """Give tables of `text` and `label`, in which each text has one category: OATS's hotels, or each product."""
    if folder.name == "oposum":
        table = pd.read_csv(folder / "clauses.csv.gz", keep_default_na=False)
        single = table[~table.label.str.contains("|", regex=False)]
        return [own.reset_index() for _, own in single.groupby("product")]
    table = pd.read_json(folder / "hotels.jsonl.gz", lines=True)
    entities = [{opinion["category"].split()[0] for opinion in opinions} for opinions in table.opinions]
    entities = [{"rooms" if entity == "room_amenities" else entity for entity in own} for own in entities]
    table["label"] = [own.pop() if len(own) == 1 else None for own in entities]
    return [table.dropna(subset="label").sample(HOTEL_SENTENCES, random_state=0).reset_index()]


def our_subjects(texts: list[str]) -> pd.DataFrame:
    rows = summarise(texts, verbose=False).rows.dropna(subset="subject")
    return rows[rows.subject != "general"].drop_duplicates(["row", "subject"])


def bertopics(texts: list[str]) -> pd.DataFrame:
    from bertopic import BERTopic

    topics, _ = BERTopic(embedding_model=TOPICS, nr_topics=MOST_SUBJECTS + 1).fit_transform(texts)
    return pd.DataFrame({"row": range(len(texts)), "subject": topics}).query("subject >= 0")


def agreement(raised: pd.DataFrame, labels: pd.Series) -> tuple[float, float, float]:
    """Put each text under the smallest of the largest subjects that it has, and compare those with people's `labels`.

    Give the share that is covered, the share of those in their subject's commonest category, and their product.
    """
    ranks = {subject: rank for rank, subject in enumerate(raised.subject.value_counts().index[:MOST_SUBJECTS])}
    labels = labels[~labels.isin(OF_THE_WHOLE)]
    given = raised.subject.map(ranks).groupby(raised.row).max().reindex(labels.index)
    n_right = pd.crosstab(given, labels).max(axis=1).sum()
    return given.notna().mean(), n_right / given.notna().sum(), n_right / len(labels)


def subjects(folder: Path) -> None:
    ways = {"ProtoLens": our_subjects}
    if importlib.util.find_spec("bertopic"):
        ways["BERTopic"] = bertopics
    print_row(["subjects from", "covered", "purity", "right"], header=True)
    for name, find in ways.items():
        scores = [agreement(find(list(table.text)), table.label) for table in tables_with_categories(folder)]
        print_row([name, *(f"{score:.3f}" for score in np.mean(scores, axis=0))])


def ratings(folder: Path) -> None:
    texts, labels = read_split(folder, "train")
    new, new_labels = read_split(folder, "test")
    stars = np.array(labels, float)
    truth = np.array(new_labels, float)

    def print_error(name: str, predicted: np.ndarray) -> None:
        errors = predicted.clip(stars.min(), stars.max()) - truth
        print_row([name, f"{np.abs(errors).mean():.4f}"])

    model = cached(ProtoLensRegressor().fit(texts, stars))
    print_error("ProtoLens", model.predict(new))
    on_words = make_pipeline(tfidf()[0], Ridge()).fit(texts, stars)
    print_error("TF-IDF", on_words.predict(new))
    on_embeddings = RidgeCV(np.logspace(-3, 1, 9)).fit(embeddings(texts), stars)
    print_error("whole text", on_embeddings.predict(embeddings(new)))


def main() -> None:
    parts = {part.__name__: part for part in (cost, memory, peer, subjects, ratings)}
    flags = parser(__doc__)
    flags.add_argument("part", choices=parts)
    flags.add_argument("name")
    arguments = flags.parse_args()
    keep_compiled_code()
    parts[arguments.part](arguments.data / arguments.name)


if __name__ == "__main__":
    main()
