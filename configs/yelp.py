"""Yelp polarity reviews, through tensorflow-datasets."""


def get_config() -> dict[str, object]:
    return {
        "data.name": "yelp",
        "windows.tight": True,
        "encoder.lexicon": True,
        "model.extra_cutoff": 0.2,
        "train.transformer_epochs": 3,
    }
