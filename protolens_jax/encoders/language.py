"""Whether an encoder suits the texts' language."""

import collections
import functools
import json
from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from protolens_jax.config.config import Config
from protolens_jax.config.settings import ENGLISH, MULTILINGUAL
from protolens_jax.data.splits import sample_texts
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.text.clauses import Cutter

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
    return others.total() / max(len(languages), 1), max(others, key=others.__getitem__, default="en")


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


def unread_share(pretrained: Pretrained, texts: Sequence[str]) -> float:
    """The share of words that become an unknown token, or that are in another script and are only spelled out."""
    words = collections.Counter(
        Cutter().phrase(text[start:end])
        for text in texts
        for start, end in Cutter().word_spans(text[: 20 * _WORDS_OF_A_TEXT])[:_WORDS_OF_A_TEXT]
    )
    model = json.loads(pretrained.tokenizer_json)["model"]
    unknown = (
        model.get("unk_id")
        if model.get("unk_token") is None
        else pretrained.tokenizer.backend.token_to_id(model["unk_token"])
    )
    letters = {word: kept for word in words if (kept := "".join(filter(str.isalpha, word)))}
    encodings = (pretrained.tokenizer.backend.encode(kept, add_special_tokens=False) for kept in letters.values())
    unread = 0
    for (word, kept), encoding in zip(letters.items(), encodings, strict=True):
        spelled = len(encoding.ids) > (0.7 * len(kept) if len(kept) >= 4 else len(kept))
        unread += words[word] * (unknown in encoding.ids or (spelled and not kept.isascii()))
    return unread / max(sum(words[word] for word in letters), 1)


def language_notices(name: str, pretrained: Pretrained, texts: Sequence[str]) -> list[str]:
    advice = "Choose an encoder for their language" if name == MULTILINGUAL else f"Use the encoder {MULTILINGUAL}"
    if (share := unread_share(pretrained, sample_texts(texts))) >= _MUCH_UNREAD:
        return [f"{name} cannot read {share:.0%} of the words in these texts. {advice}."]
    if name == ENGLISH and (share := foreign_share(texts)[0]) >= MANY_FOREIGN:
        return [f"{name} is for English, and {share:.0%} of these texts are not. {advice}."]
    return []
