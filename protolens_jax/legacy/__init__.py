"""What only earlier releases wrote: the light encoder, the lexicon, the `matches` score and the first cutting rules."""
