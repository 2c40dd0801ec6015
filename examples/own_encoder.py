"""A new kind of encoder in one file: hashed character n-grams, weighted by how rare each is in training."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from protolens_jax import ProtoLensClassifier
from protolens_jax.functional import WindowEncoder


class HashedEncoder(WindowEncoder):
    dim = 256
    defaults: ClassVar[Mapping[str, Any]] = {"windows.length": 3, "windows.stride": 1}
    rarity: np.ndarray

    def _counts(self, strings: Sequence[str]) -> Any:
        return HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=self.dim).transform(strings)

    def fitted(self, texts: Sequence[str]) -> Self:
        self.rarity = 1.0 + np.log((1 + len(texts)) / (1 + self._counts(texts).getnnz(axis=0)))
        return self

    def encode(self, strings: Sequence[str]) -> np.ndarray:
        return self._counts(strings).toarray() * self.rarity

    def state(self) -> Mapping[str, np.ndarray]:
        return {"rarity": self.rarity}

    def restored(self, state: Mapping[str, np.ndarray]) -> Self:
        self.rarity = state["rarity"]
        return self


def get_extensions() -> dict[str, Any]:
    """For `--extensions examples/own_encoder.py`."""
    return {"encoder": HashedEncoder()}


def train(texts: Sequence[str], labels: Sequence[str]) -> ProtoLensClassifier:
    return ProtoLensClassifier(6, encoder=HashedEncoder(), epochs=3).fit(texts, labels)


if __name__ == "__main__":
    days = range(50)
    texts = [f"day {day} was {mood} for us" for day in days for mood in ("a real delight", "a dreadful mess")]
    print(train(texts, ["good", "bad"] * len(days)).explain(["What a dreadful evening"])[0])
