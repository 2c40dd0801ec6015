"""IMDB movie reviews, through tensorflow-datasets."""


def get_config() -> dict[str, object]:
    return {"data.name": "imdb"}
