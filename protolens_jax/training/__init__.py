"""The stages of training: `sizing`, `start`, `loop` and `finish`, which `fit` runs in turn."""
