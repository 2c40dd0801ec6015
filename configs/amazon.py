"""Amazon polarity reviews from the Hugging Face hub, sampled to the sizes that the paper used."""


def get_config() -> dict[str, object]:
    return {"data.name": "amazon", "data.max_train": 24_000, "data.max_test": 6_000}
