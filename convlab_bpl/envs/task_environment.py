"""Loads the task, the backend and the goal sets of `EnvironmentSettings`."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convlab_bpl.core.source_hashes import hash_file
from convlab_bpl.curricula import Curriculum
from convlab_bpl.envs.backends import load_backend
from convlab_bpl.envs.goal_sets import GoalSets
from convlab_bpl.envs.run_settings import RunSettings
from convlab_bpl.envs.seeding import RngStream
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.simulation.base import Channel, NoiseChannel, Simulator
from convlab_bpl.tasks import open_task

if TYPE_CHECKING:
    from convlab_bpl.envs.text.factory import TextChannelFactory
    from convlab_bpl.envs.text.written_sentences import Split


class TaskEnvironment:
    """A task with its backend and goal sets. It creates simulators and curricula."""

    def __init__(self, settings: EnvironmentSettings) -> None:
        settings.check_channel()
        self.settings = settings
        self.backend = load_backend(settings.backend, settings.task)
        data = settings.data or self.backend.data
        self.task = open_task(settings.task, data, settings.space, settings.mask)
        if settings.max_turns:
            self.task.set_max_turns(settings.max_turns)
        self.goals = GoalSets(self.task, settings)

    @cached_property
    def _text_channels(self) -> "TextChannelFactory | None":
        if self.settings.channel != "text":
            return None
        from convlab_bpl.envs.text.factory import TextChannelFactory  # slow to import

        return TextChannelFactory(self.task, self.settings.nlu)

    @property
    def input_files(self) -> dict[str, Path]:
        """The task's files, the goal file and the text channel's corpus, by recorded name."""
        goals, text = self.settings.goals, self._text_channels
        files = self.task.files | (text.files if text else {})
        return files | ({f"goals/{goals.name}": goals} if goals else {})

    @property
    def input_hashes(self) -> dict[str, str]:
        """The SHA-256 of each input file, and of the text channel's NLU and sentences."""
        _ = self.goals.file_goals  # Raises InputError for an invalid goal file, before hashing.
        hashes = {name: hash_file(path) for name, path in self.input_files.items()}
        return hashes | (self._text_channels.get_hashes() if self._text_channels else {})

    def describe_channel(self) -> dict[str, Any]:
        """Return the entries of a test result that identify the text channel, if there is one."""
        return self._text_channels.describe_channel("test") if self._text_channels else {}

    def get_channel(self, split: "Split") -> Channel:
        """Return the configured channel. `split` selects the sentences of a text channel."""
        if self._text_channels:
            return self._text_channels.get_channel(split)
        settings = self.settings
        return NoiseChannel(settings.slot_error, settings.intent_error, settings.slot_error_mode)

    def create_training_channel(self, error_model_dialogues: int) -> Channel:
        """Return the channel with validation sentences, or an error model that is fitted to it."""
        if not (self._text_channels and error_model_dialogues):
            return self.get_channel("validation")
        from convlab_bpl.envs.text.error_model import fit_error_model

        return fit_error_model(
            self._text_channels.get_channel("validation"),
            partial(self.create_simulator, None),
            self.goals.iterate_validation_goals(error_model_dialogues),
        )

    def create_simulator(
        self, user: Mapping[str, Any] | None = None, channel: Channel | None = None
    ) -> Simulator:
        """Create a simulator. The defaults are `settings.user` and the test split's channel."""
        channel = channel or self.get_channel("test")
        return self.backend.create_simulator(self.task, channel, user or self.settings.user)

    def create_curriculum(self, config: RunSettings) -> Curriculum:
        """Create the curriculum of `config`, with its pool of training goals."""
        seed = config.seed if config.goals_seed is None else config.goals_seed
        pool = self.goals.get_training_goals(config.training_goals, seed)
        setup = self.task.create_setup(
            config.dialogues,
            config.dialogues_per_epoch,
            reward_bounds=config.create_reward(self.task).bounds(int(pool.slot_counts.max())),
            device=config.device,
            curious=config.curiosity > 0,
        )
        rng = RngStream.CURRICULUM.create_rng(config.seed)
        curriculum = config.get_curriculum_class()(
            config.parse_curriculum_settings(), setup, rng, pool
        )
        curriculum.extend_test_subgoals = self.goals.extend_test_subgoals
        return curriculum
