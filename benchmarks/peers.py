"""Both encoders beside TF-IDF, model2vec, sentence-transformers and LIME, on one sample of one data set.

    pip install torch sentence-transformers "model2vec[distill]" lime
    python benchmarks/peers.py --data DIR

Training starts from an empty cache and includes compiling and distilling. Other times are taken warm.
"""

import functools
import os
import statistics
import tempfile
from collections.abc import Callable
from typing import Any

from harness import parser, print_row, read_split, tfidf, timed
from lime.lime_text import LimeTextExplainer
from model2vec.distill import distill
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from protolens_jax import ProtoLensClassifier
from protolens_jax.config import EncoderConfig

LIME_SAMPLES = 500


def on_embeddings(encode: Callable[[list[str]], Any]) -> Any:
    return make_pipeline(FunctionTransformer(encode), LogisticRegressionCV(max_iter=500, use_legacy_attributes=False))


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--name", default="steam")
    flags.add_argument("--rows", type=int, default=1000, help="of the training split, and as many of the test split")
    arguments = flags.parse_args()
    train, test = (
        [column[: arguments.rows] for column in read_split(arguments.data / arguments.name, split)]
        for split in ("train", "test")
    )
    texts, name = test[0], EncoderConfig().name
    makers: dict[str, Callable[[], Any]] = {
        "TF-IDF": tfidf,
        "ProtoLens, light": lambda: ProtoLensClassifier(encoder="light"),
        "ProtoLens, transformer": ProtoLensClassifier,
        "model2vec": lambda: on_embeddings(distill(name, device="cpu").encode),
        "sentence-transformers": lambda: on_embeddings(SentenceTransformer(name, device="cpu").encode),
    }
    print_row(["model", "accuracy", "training, s", "texts/s", "one text, ms", "one explanation, ms"], header=True)
    for title, make in makers.items():
        with tempfile.TemporaryDirectory() as cache:
            os.environ["PROTOLENS_CACHE"] = cache
            training, model = timed(lambda make=make: make().fit(*train))  # type: ignore[misc]
        accuracy = model.score(*test)
        bulk = timed(functools.partial(model.predict_proba, texts[:300] if "transformer" in title else texts))
        single = [timed(functools.partial(model.predict_proba, [text]))[0] for text in texts[:20] * 2][20:]
        explanation = "-"
        if isinstance(model, ProtoLensClassifier):
            each = [timed(lambda m=model, t=text: m.explain([t])[0].top())[0] for text in texts[:20]]  # type: ignore[misc]
            explanation = f"{1000 * statistics.median(each):.1f}"
        elif title == "sentence-transformers":
            typical = sorted(texts[:20], key=len)[10]
            lime = functools.partial(LimeTextExplainer(random_state=0).explain_instance, num_samples=LIME_SAMPLES)
            explanation = f"{1000 * timed(functools.partial(lime, typical, model.predict_proba))[0]:,.0f} (LIME)"
        speed, latency = len(bulk[1]) / bulk[0], 1000 * statistics.median(single)
        print_row([title, f"{accuracy:.3f}", f"{training:.1f}", f"{speed:,.0f}", f"{latency:.1f}", explanation])


if __name__ == "__main__":
    main()
