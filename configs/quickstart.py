"""Rotten Tomatoes sentences from the `demo` extra: a few minutes on a laptop."""


def get_config() -> dict[str, object]:
    return {"data.name": "rotten_tomatoes", "data.max_train": 4_000}
