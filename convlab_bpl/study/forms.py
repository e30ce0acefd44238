"""The request bodies of the study's page."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool, StringConstraints

from convlab_bpl.core.settings import Settings


class TrialRequest(Settings):
    """A request for the current trial. `participant` is a random id that the browser creates."""

    participant: str = Field(pattern=r"^[\w-]{16,64}$")


class Message(Settings):
    """A participant's message to the system."""

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    turn: int | None = Field(None, ge=0, strict=True)
    """The number of earlier messages, which makes a retry idempotent."""


class Rating(Settings):
    """The answer in `talk` mode: the participant's assessment of their dialogue."""

    success: StrictBool
    score: int = Field(ge=1, le=5, strict=True)
    gave_up: StrictBool = False
    comment: str = Field("", max_length=1_000)


class Preference(Settings):
    """The answer in `compare` mode: which of two dialogues is better."""

    quality: Literal["left", "draw", "right"]
    success: Literal["left", "draw", "right"]
    comment: str = Field("", max_length=1_000)
