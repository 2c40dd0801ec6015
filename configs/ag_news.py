"""AG News topics, through tensorflow-datasets."""


def get_config() -> dict[str, object]:
    return {"data.name": "ag_news"}
