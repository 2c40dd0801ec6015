"""What a student learns besides the user's own windows: its words, and more windows for its teacher to read."""

from collections.abc import Sequence

import numpy as np

from protolens_jax.data.masking import find_all_details
from protolens_jax.reader.sentences import SHIPPED, read_written_opinions
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.text.chunks import batches
from protolens_jax.text.details import SEVERAL_TEXTS, without_addresses
from protolens_jax.text.vocabulary import Vocabulary, count_tokens
from protolens_jax.text.words import token_keys

_WORDS = 40_000
"""The size of the vocabulary, which decides most of a student's size on disk."""
_ENOUGH_WINDOWS = 80_000
"""Fewer windows are filled up to this many with recombined ones."""
_MORE_FOR_EACH = 6
"""There are at most this many recombined windows for each of the user's, and as many written ones."""
_GENERAL_WORDS = 15_000
"""The student also learns the whole words among this many of the tokenizer's first entries."""


def common_words(texts: Sequence[str]) -> list[str]:
    """The tokens that several texts hold, commonest first. Names, addresses and long numbers are not among them."""
    distinct = list({hash(text): text for text in texts}.values())
    counts = count_tokens(map(without_addresses, distinct))
    personal = count_tokens(
        " ".join(text[detail.start : detail.end] for detail in details)
        for text, details in zip(distinct, find_all_details(distinct), strict=True)
    )

    def is_common(word: str) -> bool:
        """A word that is mostly a name is not, even if the tagger missed it several times. Nor is its possessive."""
        bare = word.partition("'")[0]
        is_mostly_a_name = 2 * personal[bare] > max(counts[bare], counts[word])
        return counts[word] - personal[bare] >= SEVERAL_TEXTS and not is_mostly_a_name

    return [word for word, _ in counts.most_common() if is_common(word)]


def general_words(pretrained: Pretrained) -> list[str]:
    """List the commonest whole words of the transformer's tokenizer."""
    tokenizer = pretrained.tokenizer.backend
    pieces = (tokenizer.decode([number]) for number in range(min(tokenizer.get_vocab_size(), _GENERAL_WORDS)))
    words = (piece.strip().lower() for piece in pieces)
    return [word for word in words if word.isalpha()]


def choose_vocabulary(teacher: Model, pretrained: Pretrained, texts: Sequence[str]) -> Vocabulary:
    """Choose the texts' common words, then general ones, and always those of the phrases that the user typed."""
    words = list(dict.fromkeys(common_words(texts) + general_words(pretrained)))[:_WORDS]
    typed = [word for prototype in teacher.prototypes if prototype.typed for word in token_keys(prototype.phrase)]
    return Vocabulary(list(dict.fromkeys(words + typed)))


def _recombine(windows: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    """Make windows up from the start of one and the end of another, either of which may be empty."""
    words = [window.split() for window in windows]
    pairs = rng.integers(len(words), size=(count, 2)).tolist()
    cuts = rng.random((count, 2)).tolist()
    made = []
    for (first, second), (first_cut, second_cut) in zip(pairs, cuts, strict=True):
        start = words[first][: round(first_cut * len(words[first]))]
        end = words[second][round(second_cut * len(words[second])) :]
        if start or end:
            made.append(" ".join(start + end))
    return list(dict.fromkeys(made))


def _written_opinions(teacher: Model, count: int) -> list[str]:
    """Draw up to `count` windows of the package's own opinions. The order is fixed, so that models share the cache."""
    sentences = [one for name in ("fields", "kinds") for one in read_written_opinions(SHIPPED / "opinions" / name)]
    texts = [sentence.text for sentence in sentences if "{" not in sentence.text]
    order = np.random.default_rng(0).permutation(len(texts))
    drawn = [texts[at] for at in order[:count]]
    windows = (window for batch in batches(drawn) for window in teacher.cutter.strings_of(batch))
    return list(dict.fromkeys(windows))[:count]


def more_windows(teacher: Model, texts: Sequence[str], n_windows: float) -> list[str]:
    """List windows to learn from besides those of the `texts`, which have about `n_windows`.

    Where the classes are moods, whole sentences from other fields teach a student far more than recombined ones do.
    """
    most = int(_MORE_FOR_EACH * n_windows)
    windows = _written_opinions(teacher, most) if teacher.moods else []
    wanted = min(int(_ENOUGH_WINDOWS - n_windows), most)
    own = teacher.cutter.strings_of(list(texts)) if wanted > 0 else []
    if own:
        windows += _recombine(own, wanted, np.random.default_rng(teacher.settings["train.seed"]))
    return windows
