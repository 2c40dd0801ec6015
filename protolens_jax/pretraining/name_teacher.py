"""Find the names in public sentences with a large tagger, so that they can be swapped for others."""

from collections.abc import Iterator, Sequence

import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download
from scipy.special import softmax
from tqdm import tqdm

from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.chunks import chunks

TEACHER = "dslim/distilbert-NER"
_REVISION = "dfa2838a127384aabb82ed7719e16dab84c42a2a"
_PERSON = [1, 2]
"""The teacher's outputs for the first and the later words of a person's name."""
_SURE = 0.9
_DOUBTFUL = 0.3
"""A sentence is left out if any word is likelier than this to be a name, and the teacher is not sure of it."""
_AT_ONCE = 1024


def _frame(text: str, spans: list[tuple[int, int]]) -> str:
    """Put a slot for each run of these words."""
    for start, end in reversed(spans):
        text = text[:start] + "{name}" + text[end:]
    for joint in ("", " ", "-", "'", ". "):
        twice = "{name}" + joint + "{name}"
        while twice in text:
            text = text.replace(twice, "{name}")
    return text


def frames_by_teacher(texts: Sequence[str]) -> Iterator[str]:
    """Give each text about which the teacher has no doubt, with `{name}` in place of each person's name."""
    teacher = load_pretrained(f"{TEACHER}@{_REVISION}")
    tensors = safetensors.numpy.load_file(hf_hub_download(TEACHER, "model.safetensors", revision=_REVISION))
    kernel = tensors["classifier.weight"].T
    bias = tensors["classifier.bias"]
    for some in chunks(tqdm(texts, "Finding names", unit="text", mininterval=5), _AT_ONCE, _AT_ONCE, lambda _: 1):
        encodings = [teacher.tokenizer.backend.encode(text) for text in some]
        all_states = teacher.engine.token_states(Tokens.of([encoding.ids for encoding in encodings]))
        for text, encoding, states in zip(some, encodings, all_states, strict=True):
            # A word's tag is that of its first piece.
            words, firsts = np.unique(encoding.word_ids[1:-1], return_index=True)
            is_a_name = softmax(states[1:-1][firsts] @ kernel + bias, axis=1)[:, _PERSON].sum(axis=1)
            if not ((is_a_name > _DOUBTFUL) & (is_a_name < _SURE)).any():
                yield _frame(text, [encoding.word_to_chars(word) for word in words[is_a_name >= _SURE].tolist()])
