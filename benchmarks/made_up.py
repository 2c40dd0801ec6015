"""An encoder with random weights and a task with made-up words, for checks that have no network."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import safetensors.numpy
import tokenizers

WORDS = [
    "".join(letters) + "ing"
    for letters in itertools.product("bdfgklmprt", "aeiou", "bdgklmnprt", "aeiouy", "bdgklmnprt")
]
"""There are 30,000. They hold no digits, since those would be masked as numbers."""
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "."]
SENTENCES, SENTENCE_WORDS = 16, 10
"""About the size of a Yelp review."""


def write_encoder(folder: Path, dim: int, layers: int) -> None:
    """A BERT in the layout of the Hugging Face hub."""
    rng = np.random.default_rng(0)
    vocabulary = [*_SPECIAL, *WORDS]
    shapes = {
        "embeddings.word_embeddings": (len(vocabulary), dim),
        "embeddings.position_embeddings": (512, dim),
        "embeddings.token_type_embeddings": (2, dim),
    }
    norms = ["embeddings.LayerNorm"]
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        shapes |= {f"{layer}.attention.{name}": (dim, dim) for name in ("self.query", "self.key", "self.value")}
        shapes |= {f"{layer}.attention.output.dense": (dim, dim), f"{layer}.intermediate.dense": (4 * dim, dim)}
        shapes |= {f"{layer}.output.dense": (dim, 4 * dim)}
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
    tensors = {f"{name}.weight": 0.02 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    tensors |= {f"{name}.weight": np.ones(dim, np.float32) for name in norms}
    widths = {name: shape[0] for name, shape in shapes.items() if "layer" in name} | dict.fromkeys(norms, dim)
    tensors |= {f"{name}.bias": np.zeros(width, np.float32) for name, width in widths.items()}
    config = {
        "model_type": "bert", "vocab_size": len(vocabulary), "hidden_size": dim, "num_hidden_layers": layers,
        "num_attention_heads": dim // 32, "intermediate_size": 4 * dim,
    }  # fmt: skip
    folder.mkdir()
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = tokenizers.BertWordPieceTokenizer({word: number for number, word in enumerate(vocabulary)})
    tokenizer.save(str(folder / "tokenizer.json"))


def sentences(count: int, seed: int) -> list[str]:
    numbers = np.random.default_rng(seed).integers(len(WORDS), size=(count, SENTENCE_WORDS))
    return [" ".join(WORDS[number] for number in row) + "." for row in numbers.tolist()]


def labelled(count: int, seed: int) -> list[tuple[str, str]]:
    """Texts of random sentences. A quarter are from their class's three, with a word changed."""
    rng = np.random.default_rng(seed)
    filler = sentences(count * SENTENCES, seed)
    telling = [sentence.split(maxsplit=1)[1] for sentence in sentences(6, seed=0)]
    rows = []
    for row in range(count):
        own = filler[row * SENTENCES : (row + 1) * SENTENCES]
        for place in rng.permutation(SENTENCES)[: SENTENCES // 4]:
            first_word = WORDS[rng.integers(len(WORDS))]
            of_its_class = telling[row % 2 :: 2]
            own[place] = f"{first_word} {of_its_class[rng.integers(3)]}"
        rows.append(("\n\n".join(own), ("even", "odd")[row % 2]))
    return rows


def write_data(folder: Path, rows: int) -> None:
    folder.mkdir()
    for seed, (split, count) in enumerate({"train": rows, "test": rows // 10}.items(), 1):
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *labelled(count, seed)])
