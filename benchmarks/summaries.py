"""Whether a summary finds what was planted and nothing else, what it costs, and the error of a rating.

python benchmarks/summaries.py --data DIR planted hotel=MODEL
python benchmarks/summaries.py --data DIR cost yelp=MODEL_OF_A_STUDENT
python benchmarks/summaries.py --data DIR topics semeval14_restaurants      # needs bertopic
python benchmarks/summaries.py --data DIR ratings yelp_stars
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, cached, embeddings, measured, parser, print_row, read_split, side_by_side, tfidf
from sentences import PLANTED_COMPLAINT, UNSEEN_SUBJECT
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.pipeline import make_pipeline
from subjects import polar_sentences

from protolens_jax import ProtoLensClassifier, ProtoLensRegressor
from protolens_jax.cli.shell import keep_compiled_code

MANY_TEXTS = 200_000


def with_sentences(texts: list[str], sentences: list[str], share: float) -> list[str]:
    """One of the `sentences` opens each of the first texts."""
    count = round(share * len(texts))
    return [f"{sentences[at % len(sentences)]} {text}" if at < count else text for at, text in enumerate(texts)]


def planted(folder: Path, saved: str) -> None:
    model, texts = cached(ProtoLensClassifier.load(saved)), read_split(folder, "test")[0]
    halves, rng = np.arange(len(texts)) * 2 // len(texts), np.random.default_rng(0)
    alarms = sum(model.summarise(texts, rng.permutation(halves)).changes.significant.any() for _ in range(20))
    print(f"Random halvings with a significant change: {alarms} of 20")
    summary = model.summarise(with_sentences(texts, PLANTED_COMPLAINT, 0.1), 1 - halves)
    print(f"Sum error: {abs(summary.baseline + summary.overall.impact.sum() - summary.mean):.0e}")
    print(f'With complaints such as "{PLANTED_COMPLAINT[0]}"', summary.changes.head(3).to_string(), sep="\n")
    texts = with_sentences([*texts, *read_split(folder, "train")[0]][:2000], UNSEEN_SUBJECT, 0.03)
    print(f'With a subject such as "{UNSEEN_SUBJECT[0]}"', model.summarise(texts).emerging.to_string(), sep="\n")


def cost(folder: Path, saved: str) -> None:
    model, texts = ProtoLensClassifier.load(saved), read_split(folder, "test")[0]
    seconds = side_by_side(
        {"summarise": lambda: model.summarise(texts), "explain": lambda: [e.reasons[:5] for e in model.explain(texts)]}
    )
    print(f"summarise over explain: {seconds['summarise'] / seconds['explain']:.2f}")
    with tempfile.TemporaryDirectory() as scratch:
        table, page = Path(scratch, "many.csv"), Path(scratch, "summary.html")
        dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(MANY_TEXTS) % 365, "D")
        pd.DataFrame({"text": np.resize(np.array(texts, object), MANY_TEXTS), "date": dates}).to_csv(table, index=False)
        taken, gigabytes = measured("-c", COMMAND, "summary", saved, table, "--by=month", f"--out={page}")
        print(f"{MANY_TEXTS:,} texts: {taken:.0f} s, {gigabytes:.2f} GB, a page of {page.stat().st_size / 1e6:.1f} MB")


def topics(folder: Path, _: str) -> None:
    """On the test sentences with one marked subject. A sentence that gets no theme or topic is in one more group."""
    from bertopic import BERTopic

    train, test = polar_sentences(folder, "train"), polar_sentences(folder, "test").query("subject != ''")
    summary = ProtoLensClassifier().fit(train.text, train.mood).summarise(test.text)
    themes = summary.rows.drop_duplicates("row").theme.fillna(-1)
    subjects = themes.map(summary.overall.set_index("theme").subject).fillna(-1)
    print_row(["groups from", "groups", "adjusted mutual information", "purity"], header=True)
    for name, ours in {"themes": themes, "their subjects": subjects}.items():
        peer = BERTopic(nr_topics=ours.nunique()).fit(train.text.tolist(), embeddings(train.text.tolist()))
        theirs = peer.transform(test.text.tolist(), embeddings(test.text.tolist()))[0]
        for title, groups in {name: ours.to_numpy(int), "BERTopic": np.array(theirs)}.items():
            purity = pd.crosstab(groups, test.subject.to_numpy()).max(axis=1).sum() / len(test)
            agreement = adjusted_mutual_info_score(test.subject, groups)
            print_row([title, len(set(groups)), f"{agreement:.3f}", f"{purity:.3f}"])


def ratings(folder: Path, _: str) -> None:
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
    parts, flags = {part.__name__: part for part in (planted, cost, topics, ratings)}, parser(__doc__)
    flags.add_argument("part", choices=parts)
    flags.add_argument("run", metavar="NAME[=MODEL]")
    arguments = flags.parse_args()
    keep_compiled_code()
    name, _, saved = arguments.run.partition("=")
    parts[arguments.part](arguments.data / name, str(Path(saved).resolve()))


if __name__ == "__main__":
    main()
