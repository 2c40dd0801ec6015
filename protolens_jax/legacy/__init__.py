"""All that knows what earlier releases stored: their records, cutting rules, networks, encoders and runs."""

LEXICON = "lexicon.safetensors"
LIGHT_WORDS = "words.json"
RETIRED_FILES = (LEXICON, LIGHT_WORDS)
