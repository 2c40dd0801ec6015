"""Whether an encoder suits the texts' language."""

import collections
import functools
import json
from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from protolens_jax.config.config import Config
from protolens_jax.config.settings import ENGLISH, LARGE, MULTILINGUAL
from protolens_jax.data.splits import sample_texts
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.text.cutter import Cutter

_WORDS_OF_A_TEXT = 200
"""The start of a text is enough to tell its language."""
_FEWEST_LETTERS = 20
"""A shorter text in ASCII is too short to tell."""
_SURE = 0.1
"""A text is foreign if English has under this share of the likeliest language's probability."""
MANY_FOREIGN = 0.1
"""With this share of foreign texts, the multilingual encoder is chosen."""
_MUCH_UNREAD = 0.2
"""An encoder that cannot read this share of the words gets a notice."""


@functools.cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _language_of(text: str) -> str:
    ranking = _identifier().rank(text[: 5 * _WORDS_OF_A_TEXT])
    likeliest, probability = ranking[0]
    return str(likeliest) if dict(ranking)["en"] < _SURE * probability else "en"


def foreign_share(texts: Sequence[str]) -> tuple[float, str]:
    """Give the share of texts that are not in English, and the code of their commonest language.

    Texts that are too short to tell count as English if they read as that together, and otherwise take no part.
    """
    languages = []
    too_short = []
    for text in sample_texts(texts):
        shown = Cutter().phrase(text)[: 5 * _WORDS_OF_A_TEXT].lower()
        letters = "".join(filter(str.isalpha, shown))
        if len(letters) >= _FEWEST_LETTERS or not letters.isascii():
            languages.append(_language_of(shown))
        elif letters:
            too_short.append(shown)
    together = " ".join(too_short)
    if len(together) >= _FEWEST_LETTERS and _language_of(together) == "en":
        languages += ["en"] * len(too_short)
    others = collections.Counter(language for language in languages if language != "en")
    commonest = max(others, key=others.__getitem__, default="en")
    return others.total() / max(len(languages), 1), commonest


def with_chosen_encoder(config: Config, texts: Sequence[str]) -> tuple[Config, list[str]]:
    """Resolve `encoder.name=auto`, with a notice if the choice is not the English encoder."""
    if config.encoder.name != "auto":
        return config, []
    share, language = foreign_share(texts)
    if share < MANY_FOREIGN:
        return config.updated({"encoder.name": ENGLISH}), []
    notice = (
        f"{share:.0%} of the texts are not in English (most of those look like {language!r}), so the encoder is "
        f"{MULTILINGUAL}. To choose another, name it with --encoder (encoder.name)."
    )
    return config.updated({"encoder.name": MULTILINGUAL}), [notice]


def _unknown_token(pretrained: Pretrained) -> int | None:
    model = json.loads(pretrained.tokenizer_json)["model"]
    name = model.get("unk_token")
    number: int | None = model.get("unk_id") if name is None else pretrained.tokenizer.backend.token_to_id(name)
    return number


def unread_share(pretrained: Pretrained, texts: Sequence[str]) -> float:
    """The share of words that become an unknown token, or that are in another script and are only spelled out."""
    cutter = Cutter()
    words = collections.Counter[str]()
    for text in texts:
        for start, end in cutter.word_spans(text[: 20 * _WORDS_OF_A_TEXT])[:_WORDS_OF_A_TEXT]:
            letters = "".join(filter(str.isalpha, cutter.phrase(text[start:end])))
            if letters:
                words[letters] += 1

    unknown = _unknown_token(pretrained)
    n_unread = 0
    for word, count in words.items():
        tokens = pretrained.tokenizer.backend.encode(word, add_special_tokens=False).ids
        most_tokens = 0.7 * len(word) if len(word) >= 4 else len(word)
        is_spelled_out = len(tokens) > most_tokens and not word.isascii()
        if unknown in tokens or is_spelled_out:
            n_unread += count
    return n_unread / max(words.total(), 1)


def language_notices(name: str, pretrained: Pretrained, texts: Sequence[str]) -> list[str]:
    advice = "Choose an encoder for their language" if name == MULTILINGUAL else f"Use the encoder {MULTILINGUAL}"
    unread = unread_share(pretrained, sample_texts(texts))
    if unread >= _MUCH_UNREAD:
        return [f"{name} cannot read {unread:.0%} of the words in these texts. {advice}."]
    if name in (ENGLISH, LARGE):
        foreign, _ = foreign_share(texts)
        if foreign >= MANY_FOREIGN:
            return [f"{name} is for English, and {foreign:.0%} of these texts are not. {advice}."]
    return []
