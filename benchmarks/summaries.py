"""Whether a summary finds what was planted and nothing else, what it costs, and the error of a rating.

python benchmarks/summaries.py --data DIR planted hotel
python benchmarks/summaries.py --data DIR clauses hotel                     # coverage, and clauses to judge by reading
python benchmarks/summaries.py --data DIR cost yelp                         # from an empty cache
python benchmarks/summaries.py --data DIR topics semeval14_restaurants      # with bertopic, if that is installed
python benchmarks/summaries.py --data DIR peer yelp                         # needs bertopic
python benchmarks/summaries.py --data DIR ratings yelp_stars
"""

import importlib.util
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, cached, embeddings, measured, parser, print_row, read_split, tfidf, timed
from hotel_sentences import PLANTED
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline

from protolens_jax import ProtoLensRegressor, summarise
from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.config import ENGLISH
from protolens_jax.text.clauses import Cutter

SOME_TEXTS = 8000
MANY_TEXTS = 200_000
MOST_SUBJECTS = 30


def texts_of(folder: Path) -> list[str]:
    return list(pd.read_csv(next(folder.glob("[at][lr]*.csv.gz"))).text)  # all.csv.gz, or train.csv.gz


def planted(folder: Path) -> None:
    """Each complaint opens a twentieth of the second half's texts."""
    texts, rng = texts_of(folder), np.random.default_rng(0)
    halves, count = np.arange(len(texts)) * 2 // len(texts), len(texts) // 40
    plain = summarise(texts, halves, verbose=False)
    summaries = (summarise(texts, rng.permutation(halves), subjects=plain.subjects, verbose=False) for _ in range(10))
    print(f"Random halvings with a significant change: {sum(x.changes.significant.any() for x in summaries)} of 10")
    print_row(
        ["planted", "first change", "label", "significant", f"more texts counted, of {count}", "met"], header=True
    )
    for name, sentences in PLANTED.items():
        changed = texts[:-count] + [f"{sentences[at % 3]} {text}" for at, text in enumerate(texts[-count:])]
        summary = summarise(changed, halves, verbose=False)
        first = summary.changes.iloc[0]
        counts = (
            x.overall.query(
                "subject == @first.subject and label == 'negative'", local_dict={"first": first}
            ).texts.sum()
            for x in (summary, summarise(texts, subjects=summary.subjects, verbose=False))
        )
        more = next(counts) - next(counts)
        met = bool(re.search(name, first.subject)) and first.significant and abs(more / count - 1) <= 0.15
        print_row([name, first.subject, first.label, first.significant, more, met])


def clauses(folder: Path) -> None:
    texts = texts_of(folder)[:4000]
    summary = summarise(texts, verbose=False)
    rows = summary.rows.dropna(subset="clause")
    # A summary lists one clause for each text and theme, so each clause is given as a text of its own.
    each = [text[start:end] for text in texts[:1000] for start, end in Cutter(12).spans(text)]
    alone = summarise(each, subjects=summary.subjects, verbose=False).rows.dropna(subset="clause")
    opinions = alone[alone.label != "neutral"].drop_duplicates("row")
    print(f"Clauses with an opinion that have a subject: {(opinions.subject != 'general').mean():.3f}")
    for subject in summary.subjects.subject[:10]:
        some = rows[rows.subject == subject].sample(20, random_state=0)
        print(f"\n{subject}:", " | ".join(f"[{x.label[:3]}] {x.clause}" for x in some.itertuples()))


def cost(folder: Path) -> None:
    """The larger table repeats the texts, each with a date and a number of its own."""
    for size in (SOME_TEXTS, MANY_TEXTS):
        with tempfile.TemporaryDirectory() as scratch:
            table, page = Path(scratch, "many.csv"), Path(scratch, "summary.html")
            dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(size) % 365, "D")
            pd.DataFrame({"text": np.resize(np.array(texts_of(folder), object), size), "date": dates}).to_csv(table)
            for run in ("first", "second")[: 1 + (size == SOME_TEXTS)]:
                command = ["summary", table, "--by=month", f"--out={page}"]
                seconds, gigabytes = measured("-c", COMMAND, *command, PROTOLENS_CACHE=f"{scratch}/cache")
                print_row([size, run, f"{seconds:.0f} s", f"{gigabytes:.2f} GB", f"{page.stat().st_size / 1e6:.1f} MB"])


def peer(folder: Path) -> None:
    from bertopic import BERTopic

    print(f"BERTopic: {timed(lambda: BERTopic(embedding_model=ENGLISH).fit(texts_of(folder)[:SOME_TEXTS]))[0]:.0f} s")


def topics(folder: Path) -> None:
    """On the sentences with one marked subject that is not the catch-all. One that names several takes the rarest."""
    table = pd.read_json(folder / "train.jsonl.gz", lines=True)
    texts, truth = table.text.tolist(), table.label.str[0]
    scored = (table.label.str.len() == 1) & (truth != "anecdotes/miscellaneous")
    subjects = summarise(texts, verbose=False).subjects[:MOST_SUBJECTS]
    rows = summarise(texts, subjects=subjects, verbose=False).rows
    ranks = rows.subject.map({name: at for at, name in enumerate(subjects.subject)})
    words = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(texts)
    parts = NMF(MOST_SUBJECTS, random_state=0, max_iter=400).fit_transform(words)
    ways = {
        "ProtoLens": ranks.groupby(rows.row).max().fillna(-1),
        "NMF": np.where(parts.any(axis=1), parts.argmax(axis=1), -1),
    }
    if importlib.util.find_spec("bertopic"):
        from bertopic import BERTopic

        ways["BERTopic"] = BERTopic(nr_topics=MOST_SUBJECTS + 1).fit_transform(texts, embeddings(texts))[0]
    print_row(["groups from", "purity", "covered"], header=True)
    for name, groups in ways.items():
        kept = scored & (np.asarray(groups) >= 0)
        purity = pd.crosstab(np.asarray(groups)[kept], truth[kept]).max(axis=1).sum() / kept.sum()
        print_row([name, f"{purity:.3f}", f"{kept.sum() / scored.sum():.3f}"])


def ratings(folder: Path) -> None:
    (texts, stars), (new, truth) = (
        (x, np.array(y, float)) for x, y in (read_split(folder, s) for s in ("train", "test"))
    )
    found = {
        "ProtoLens": lambda: cached(ProtoLensRegressor().fit(texts, stars)).predict(new),
        "TF-IDF": lambda: make_pipeline(tfidf()[0], Ridge()).fit(texts, stars).predict(new),
        "whole text": lambda: RidgeCV(np.logspace(-3, 1, 9)).fit(embeddings(texts), stars).predict(embeddings(new)),
    }
    for name, predict in found.items():
        print_row([name, f"{np.abs(predict().clip(stars.min(), stars.max()) - truth).mean():.4f}"])


def main() -> None:
    parts, flags = {part.__name__: part for part in (planted, clauses, cost, peer, topics, ratings)}, parser(__doc__)
    flags.add_argument("part", choices=parts)
    flags.add_argument("name")
    arguments = flags.parse_args()
    keep_compiled_code()
    parts[arguments.part](arguments.data / arguments.name)


if __name__ == "__main__":
    main()
