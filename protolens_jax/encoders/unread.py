"""How much of a text a tokenizer cannot read."""

import collections
import json
from collections.abc import Sequence

from protolens_jax.encoders.pretrained import Pretrained
from protolens_jax.text.windows import phrase_string, words_of

_WORDS_OF_A_TEXT = 200


def unread_share(pretrained: Pretrained, texts: Sequence[str]) -> float:
    """The share of words that become an unknown token, or that are in another script and are only spelled out."""
    words = collections.Counter(
        phrase_string(text[start:end], rules=2)
        for text in texts
        for start, end in words_of(text[: 20 * _WORDS_OF_A_TEXT], rules=2)[:_WORDS_OF_A_TEXT]
    )
    model = json.loads(pretrained.tokenizer_json)["model"]
    unknown = (
        model.get("unk_id")
        if model.get("unk_token") is None
        else pretrained.tokenizer.backend.token_to_id(model["unk_token"])
    )
    letters = {word: kept for word in words if (kept := "".join(filter(str.isalpha, word)))}
    encodings = pretrained.tokenizer.backend.encode_batch_fast(list(letters.values()), add_special_tokens=False)
    unread = 0
    for (word, kept), encoding in zip(letters.items(), encodings, strict=True):
        spelled = len(encoding.ids) > (0.7 * len(kept) if len(kept) >= 4 else len(kept))
        unread += words[word] * (unknown in encoding.ids or (spelled and not kept.isascii()))
    return unread / max(sum(words[word] for word in letters), 1)
