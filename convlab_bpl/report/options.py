"""The options of the `report` command."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from convlab_bpl.core.settings import Settings


class ReportOptions(Settings):
    """The metric, baseline and evaluation points of a report."""

    at: list[NonNegativeInt] = Field(default_factory=list)
    """Training dialogue counts that each get an additional score table."""
    baseline: str | None = None
    """A method or preset name. Tables without it use `select_baseline`'s default."""
    metric: Literal["success", "strict_success"] = "strict_success"
    reach: float = Field(0.8, gt=0, le=1)
    """The threshold of `metric` in the sample efficiency table."""
