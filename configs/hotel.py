"""Hotel reviews in the split of ProtoryNet. Needs --config.data.path."""


def get_config() -> dict[str, object]:
    return {"data.name": "hotel"}
