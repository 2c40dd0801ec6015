"""The parts of `reproduce.py`. `plan.py` says what is measured, and `figures.jsonl` holds what we measured."""
