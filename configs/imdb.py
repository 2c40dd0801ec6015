"""IMDB movie reviews, through tensorflow-datasets."""


def get_config() -> dict[str, object]:
    return {"data.name": "imdb", "windows.tight": True, "train.transformer_epochs": 3}
