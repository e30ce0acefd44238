"""The keys of one domain in a multi-domain task file."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from convlab_bpl.data.tables.reader import TableSettings, Text

# The slot of each domain's name column, regardless of the column's header.
NAME = "name"
MAX_CAPACITY = 1_000_000_000


class DomainSettings(TableSettings):
    """One `[domains.NAME]` table of a task file."""

    name: Text = NAME
    """The column of entity names. It is always both a constraint and a request."""
    constraints: list[Text] = Field(default_factory=list)
    """Columns that a user may search by."""
    requests: list[Text] = Field(default_factory=list)
    """Columns that a user may request."""
    ranges: list[Text] = Field(default_factory=list)
    """Constraint columns of numbers or times, which a user constrains by an interval."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator of the ranges. Default: inferred from each column."""
    details: dict[Text, Annotated[list[Text], Field(min_length=1)]] = Field(default_factory=dict)
    """The booking slots and their possible values. A domain without any has no bookings."""
    links: dict[Text, Text] = Field(default_factory=dict)
    """Columns that hold the names of another domain's entities, and that domain."""
    capacity: int | Text | None = None
    """The number of bookings that a row can have, or the column with it. Default: unlimited."""
    offer: list[Text] = Field(default_factory=list)
    """Columns that an offer states with the name."""
    lists: dict[Text, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)
    """Columns whose cells have several values, and their separator."""
    synonyms: dict[Text, Annotated[list[Text], Field(min_length=1)]] = Field(default_factory=dict)
    """Other phrases for a value, a column or the domain."""

    @field_validator("capacity", mode="before")
    @classmethod
    def _check_capacity(cls, value: object) -> object:
        is_column = isinstance(value, str) and not value.strip().isdigit() and value.strip()
        if not (is_column or (type(value) is int and 1 <= value <= MAX_CAPACITY)):
            raise ValueError(f"expected a column or an integer in [1, {MAX_CAPACITY}]")
        return value

    @property
    def columns(self) -> list[str]:
        """The columns that are slots, except `name`."""
        return list(dict.fromkeys(self.constraints + self.requests + self.offer))
