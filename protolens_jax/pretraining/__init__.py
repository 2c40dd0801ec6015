"""Train the two models that ship with the package: the opinion reader and the tagger."""
