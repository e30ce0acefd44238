"""The settings of an environment: its task, user, channel and goals."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from convlab_bpl.core.settings import Settings
from convlab_bpl.envs.backends import BACKENDS
from convlab_bpl.errors import InputError, make_unknown_name_error
from convlab_bpl.goals.domain_counts import canonicalize_split
from convlab_bpl.goals.text import normalize_text
from convlab_bpl.simulation.multi_domain.users import parse_user_config
from convlab_bpl.tasks import is_multi_domain, is_task_class, is_task_file

AGENDA, PEOPLE = {"name": "agenda"}, {"name": "people"}


def to_component_table(value: Any) -> dict[str, Any]:
    """Return a component's table. `learner = "ppo"` is short for `{"name": "ppo"}`."""
    return value if isinstance(value, dict) else {} if value is None else {"name": value}


class EnvironmentSettings(Settings):
    """The settings that training and evaluation share."""

    task: str = "multiwoz"
    """The task: `multiwoz`, `movie`, `restaurant`, `taxi`, a task file or `module:Class`."""
    domains: str = Field("all", coerce_numbers_to_str=True)
    """The number of domains in a goal (`N`, `A-B`, `easy`, `medium`, `hard` or `all`), or their
    names, such as `hotel,train`."""
    exclude_domains: list[str] = Field(default_factory=list)
    """The domains that no training or validation goal has. Test goals keep them."""
    goals: Path | None = None
    """A goal file in JSON, JSON Lines or a corpus zip; if unset, the task's goals are used."""
    data: Path | None = None
    """A directory with the task's data; if unset, the task's default location is used."""
    backend: str = "builtin"
    """The simulator that runs the dialogues: `builtin` or `convlab2`."""
    space: str = "summary"
    """The features and actions of a multi-domain task: `summary`, `convlab2` or `module:Class`."""
    mask: bool = True
    """Whether the `convlab2` spaces restrict the actions to those of the active domain."""
    user: dict[str, Any] = Field(default_factory=AGENDA.copy)
    """The simulated user: a name, or a table with `name` and that user's settings."""
    channel: Literal["acts", "text"] = "acts"
    """What the user sends: dialogue `acts`, or `text` that `nlu` reads. With `text`, the default
    user of a multi-domain task is `people`."""
    nlu: str = "encoder"
    """The NLU of the text channel: `encoder`, `rules`, `llm` or `module:Class`."""
    slot_error: float = Field(0.0, ge=0, le=1)
    """The probability that noise corrupts the slot or the value of a user act."""
    slot_error_mode: Literal["value", "drop", "mixed"] = "value"
    """The effect of a slot error: `value` replaces the value; in single-domain tasks, `drop`
    removes the slot, and `mixed` replaces the value with probability 1/3 and otherwise drops it."""
    intent_error: float = Field(0.0, ge=0, le=1)
    """The probability that noise replaces the intent of a user act."""
    max_turns: int | None = Field(None, ge=4, le=400)
    """The turn limit L, counting both speakers; if unset, the task's limit applies."""
    hold_out: bool = True
    """Whether the test goals are excluded from training; the papers train on all goals."""
    split_version: Literal[1, 2] = 2
    """The version of the rule that selects the test goals; releases before 0.3.0 used 1."""

    @model_validator(mode="before")
    @classmethod
    def _select_text_user(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("channel") == "text" and is_multi_domain(str(values.get("task", "multiwoz"))):
            return values | {"user": PEOPLE | to_component_table(values.get("user"))}
        return values

    def check_channel(self) -> None:
        """Raise an InputError if another setting does not apply to `channel`."""
        if self.channel == "acts":
            if self.nlu != "encoder":
                raise InputError(f"nlu={self.nlu!r} requires channel='text', got channel='acts'")
        elif self.slot_error or self.intent_error:
            raise InputError(
                "channel='text' has the errors of its NLU, and requires slot_error=0 and "
                f"intent_error=0, got {self.slot_error} and {self.intent_error}"
            )
        elif self.backend != "builtin":
            raise InputError(
                "channel='text' requires backend='builtin', whose user can answer the read-back "
                f"of a booking, got backend={self.backend!r}"
            )
        elif self.space.startswith("convlab2") and ":" not in self.space:
            raise InputError(
                f"channel='text' requires space='summary', got space={self.space!r}, whose acts "
                "can report a booking that was never read back"
            )
        elif is_multi_domain(self.task):
            from convlab_bpl.simulation.multi_domain.users.people.user import StochasticUser

            if not issubclass(parse_user_config(self.user)[0], StochasticUser):
                raise InputError(
                    "channel='text' requires user='people', the only user that can answer the "
                    f"read-back of a booking, got user={self.user['name']!r}"
                )

    @field_validator("task", "goals", "data", mode="before")
    @classmethod
    def _expand_path(cls, value: Any) -> Any:
        return str(Path(value).expanduser()) if value and isinstance(value, str | Path) else value

    @field_validator("user", mode="before")
    @classmethod
    def _normalize_user(cls, user: Any) -> Any:
        return AGENDA | to_component_table(user)

    @field_validator("backend")
    @classmethod
    def _check_backend(cls, name: str) -> str:
        if name not in BACKENDS:
            raise make_unknown_name_error("backend", name, BACKENDS)
        return name

    @field_validator("task")
    @classmethod
    def _canonicalize_task(cls, name: str) -> str:
        return name if is_task_file(name) or is_task_class(name) else normalize_text(name)

    @field_validator("domains")
    @classmethod
    def _canonicalize_domains(cls, domains: str) -> str:
        """Map synonyms such as `Hard` and `7` to one name, so that sweeps and reports agree."""
        return canonicalize_split(domains)
