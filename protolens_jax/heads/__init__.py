"""Fitting the heads that turn prototypes' scores into logits. `runtime/heads.py` applies them."""
