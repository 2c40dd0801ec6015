"""What the server takes and gives, and its limits."""

from pydantic import BaseModel, ConfigDict, Field

from protolens_jax.runtime.inputs import MAX_CHARACTERS

MAX_BODY_BYTES = 4_000_000
"""A request has room for the longest text, even with its characters escaped."""
MAX_TEXTS = 1000
"""A request has at most this many texts, so that one client cannot hold the model for long."""
SECONDS_FOR_A_REQUEST = 20.0
"""A client has this long to send its request."""
MAX_WAITING_REQUESTS = 256
"""Beyond this many waiting requests, the server answers 503."""
MAX_WAITING_CHARACTERS = 20_000_000
"""It does so beyond this much waiting text too, which bounds its memory."""

Label = bool | int | float | str


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    texts: list[str] = Field(
        max_length=MAX_TEXTS, description=f"At most {MAX_TEXTS:,} texts, of at most {MAX_CHARACTERS:,} characters each"
    )


class ExplainRequest(PredictRequest):
    key_words: bool = Field(
        False, description="Find the words that each reason depends on, which is a few times slower"
    )


class ViewRequest(BaseModel):
    """For the page: a text, and the one that it was before a change."""

    text: str
    before: str | None = None


class Answer(BaseModel):
    label: Label | list[Label] | None = Field(
        description="The predicted class or rating, or a list for a model with several labels. Null for a blank text."
    )
    reader: str | None = Field(description="Who read the text: transformer, student, light or custom")
    probabilities: dict[str, float] = Field(description="By class")


class Prediction(Answer):
    confidence: float | None = Field(description="The probability that the label is right")
    familiarity: float | None = Field(description="From 0 to 1: how much the text is like the prototypes")
    needs_review: bool = Field(description="Whether a person should see it")


class KeyWord(BaseModel):
    start: int
    end: int
    text: str


class Reason(BaseModel):
    start: int = Field(description="An offset into the text, in Unicode code points")
    end: int
    text: str
    support: float = Field(description="Its contribution to the label less that to the runner-up")
    contributions: dict[str, float] = Field(description="What it adds to each class's logit")
    prototype: int = Field(description="The id of the prototype that it resembles")
    phrase: str = Field(description="That prototype's text")
    similarity: float
    key_words: list[KeyWord] = Field(description="The one that matters most first")
    name: str | None = Field(None, description="The prototype's name, if it has one")
    typed: bool = Field(False, description="Whether a user typed the phrase")
    guessed: bool = Field(False, description="Whether the phrase is from a row whose label was guessed")


class Explanation(Answer):
    """For the likeliest classes. `baseline` plus the contributions of `reasons` is the logit."""

    text: str
    caveat: str | None = Field(None, description="Present if words outside a span can move its figure")
    logits: dict[str, float]
    baseline: dict[str, float]
    reasons: list[Reason] = Field(description="Strongest first, for or against")
    rating: float | None = Field(None, description="For a model that rates: its logit, plus `clipped`")
    clipped: float | None = Field(None, description="What keeping the rating on its scale added")
    thresholds: dict[str, float] | None = Field(None, description="With several labels")
    reasons_by_label: dict[str, list[Reason]] | None = Field(None, description="With several labels")


class Predictions(BaseModel):
    results: list[Prediction]


class Explanations(BaseModel):
    results: list[Explanation]


class Example(BaseModel):
    text: str
    similarity: float


class Prototype(BaseModel):
    id: int
    label: Label
    text: str
    weights: dict[str, float] = Field(description="For the classes that it counts for")
    examples: list[Example] = Field(description="Training phrases, nearest first")
    usage: float
    name: str | None
    typed: bool
    n_texts: int | None
    guessed: bool


class Prototypes(BaseModel):
    prototypes: list[Prototype]


class Health(BaseModel):
    status: str


class Problem(BaseModel):
    detail: str = Field(description="What is wrong, in a sentence")
