"""The settings of a training run, and the components that they name."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from convlab_bpl.core.components import find_class
from convlab_bpl.core.settings import Settings
from convlab_bpl.curricula import CURRICULA, Curriculum
from convlab_bpl.envs.settings import AGENDA, EnvironmentSettings
from convlab_bpl.learners import LEARNERS, Learner
from convlab_bpl.rewards import REWARDS, Reward
from convlab_bpl.simulation.multi_domain.users import parse_user_config
from convlab_bpl.tasks.base import Task

DEFAULT_PRESET = "bpl-ppo"


class RunSettings(EnvironmentSettings):
    """All settings of a run. `Config.load` creates and validates them."""

    preset: str = DEFAULT_PRESET
    """The method's name in reports and directory names, by default that of the preset or file."""
    description: str = ""
    """A one-line description of the method."""
    seed: NonNegativeInt = 0
    """The seed of all randomness in training."""
    device: str = "cpu"
    """The torch device that trains the networks, such as `cpu` or `cuda`."""
    dialogues: PositiveInt = 10_000
    """The budget: the total number of training dialogues, including the demonstrations."""
    dialogues_per_epoch: int = Field(5, gt=0, le=10_000)
    """The number of dialogues that are collected between two updates of the learner."""
    demonstrations: int = Field(0, ge=0, le=10_000)
    """The number of dialogues of the rule policy that the learner receives before training."""
    initial_policy: str | None = None
    """The initial weights: a run directory, a policy file or `convlab2:NAME=CHECKPOINT`; if unset,
    they are random."""
    error_model_dialogues: int = Field(500, ge=0, le=100_000)
    """With the text channel, the number of dialogues to which an error model is fitted. Training
    and the learning curve use that model, or with 0 the much slower channel itself."""
    error_model_noise: float = Field(0.0, ge=0, le=1)
    """The probability of a random slot error, and of a random intent error, that training adds to
    the error model's. They stand for the errors in wordings that the model has not seen."""
    reward: str = "paper"
    """The training reward: `paper`, `progress`, `hindsight`, `convlab2` or `module:Class`."""
    turn_cost: NonNegativeFloat = 1.0
    """The amount that the base reward (BPL, equation 2) subtracts for each non-final step."""
    success_reward: float | None = Field(None, gt=0)
    """The base reward for success on a full goal; if unset, twice `max_turns`."""
    failure_reward: float | None = Field(None, le=0)
    """The base reward for a failed dialogue; if unset, minus `max_turns`."""
    act_cost: NonNegativeFloat = 0.0
    """The amount subtracted from the training reward per action, if a turn can have several."""
    inform_cost: NonNegativeFloat = 0.0
    """The amount subtracted from the training reward for each slot that the system informs and the
    goal lacks, other than an offer's name or times. It requires a multi-domain task."""
    curiosity: NonNegativeFloat = 0.0
    """The weight in the training reward of each step's normalized state prediction error, which is
    between 0 and 1."""
    training_goals: int = Field(2_000, gt=0, le=500_000)
    """The number of training goals to sample, if the task has no goal list."""
    goals_seed: NonNegativeInt | None = None
    """The seed with which the training goals are sampled; if unset, `seed`."""
    record_subgoals: bool = False
    """Whether to save the assigned subgoals, for the `recorded` curriculum of another run."""
    validation_goals: int = Field(500, gt=0, le=500_000)
    """The number of dialogues in each evaluation on validation goals."""
    test_goals: PositiveInt = 1_000
    """The number of dialogues in the final test, rounded up to a multiple of a list's test
    goals."""
    evaluations: PositiveInt = 20
    """The number of points on the learning curve, excluding the one before training."""
    curve_goals: Literal["validation", "test"] = "validation"
    """The goals of the learning curve; with `test`, no best policy is selected."""
    curriculum: dict[str, Any] = Field(default_factory=dict)
    """The curriculum: a name, or a table with `name` and that curriculum's settings."""
    learner: dict[str, Any] = Field(default_factory=dict)
    """The learning algorithm: a name, or a table with `name` and that learner's settings."""

    def __eq__(self, other: object) -> bool:
        # pydantic also compares classes, so a stored run's settings would differ from its Config.
        return isinstance(other, RunSettings) and dict(self) == dict(other)

    def with_defaults(self) -> Self:
        """Return a copy with the components' defaults filled in, for a run to store in full."""
        curriculum = {"name": "none"} | self.curriculum | dict(self.parse_curriculum_settings())
        learner = {"name": "dqn"} | self.learner | dict(self.parse_learner_settings())
        user = self.user | ({} if self.user == AGENDA else dict(parse_user_config(self.user)[1]))
        return self.model_copy(update={"curriculum": curriculum, "learner": learner, "user": user})

    def get_environment_settings(self) -> EnvironmentSettings:
        """Return the subset of the settings that defines the environment."""
        return EnvironmentSettings(
            **{name: getattr(self, name) for name in EnvironmentSettings.model_fields}
        )

    def get_curriculum_class(self) -> type[Curriculum]:
        """Return the class that `curriculum.name` refers to."""
        return find_class(str(self.curriculum.get("name", "none")), CURRICULA, Curriculum)

    def get_learner_class(self) -> type[Learner]:
        """Return the class that `learner.name` refers to."""
        name = str(self.learner.get("name", "dqn"))
        return find_class(name, LEARNERS, Learner)  # type: ignore[type-abstract]

    def get_reward_class(self) -> type[Reward]:
        """Return the class that `reward` refers to."""
        return find_class(self.reward, REWARDS, Reward)

    def create_reward(self, task: Task) -> Reward:
        """Create the reward for `task`. `act_cost` applies only to multi-binary actions."""
        act_cost = self.act_cost if task.is_multi_binary else 0.0
        base_rewards = self.turn_cost, self.success_reward, self.failure_reward
        return self.get_reward_class()(task.max_turns, act_cost, self.curiosity, *base_rewards)

    def parse_curriculum_settings(self) -> Settings:
        """Validate the `curriculum` table, and return it with its defaults."""
        return self.get_curriculum_class().Settings.parse(
            _drop_name(self.curriculum), "curriculum."
        )

    def parse_learner_settings(self) -> Settings:
        """Validate the `learner` table, and return it with its defaults."""
        return self.get_learner_class().Settings.parse(_drop_name(self.learner), "learner.")


def _drop_name(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key != "name"}
