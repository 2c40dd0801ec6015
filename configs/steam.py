"""Steam game reviews. Needs --config.data.path."""


def get_config() -> dict[str, object]:
    return {"data.name": "steam"}
