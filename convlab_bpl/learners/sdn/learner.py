"""SDN (Tang et al. 2018): HRL with options learned by segmenting successful demonstrations."""

from dataclasses import replace

import numpy as np
from pydantic import Field, PositiveInt

from convlab_bpl.dialogues import Outcomes, Setup
from convlab_bpl.errors import InputError
from convlab_bpl.learners.hrl import HRL
from convlab_bpl.learners.sdn.segmenter import Segmenter
from convlab_bpl.policies import OptionPolicy


class SDN(HRL):
    """HRL whose options terminate where a `Segmenter` predicts the end of a segment."""

    class Settings(HRL.Settings):
        """The `learner.*` settings of SDN."""

        options: PositiveInt = 4
        """The number of options (the paper's D)."""
        segments: PositiveInt = 4
        """The maximum number of segments in a demonstration (the paper's S)."""
        threshold: float = Field(0.8, gt=0, lt=1)
        """The termination probability at which an option ends."""
        discovery_hidden: PositiveInt = 50
        """The hidden width of the subgoal discovery network."""
        discovery_steps: PositiveInt = 100
        """The gradient steps of the subgoal discovery network on the demonstrations."""

    settings: Settings
    needs_demonstrations = True

    def __init__(self, settings: Settings, setup: Setup, rng: np.random.Generator) -> None:
        super().__init__(settings, setup, rng, settings.options)
        self.segmenter = Segmenter(
            len(setup.features), settings.discovery_hidden, settings.options, rng, setup.device
        )

    def policy(self) -> OptionPolicy:
        layers, threshold = self.segmenter.copy_layers(), self.settings.threshold
        return replace(super().policy(), ending=layers, kind="segments", threshold=threshold)

    def warm_start(self, outcomes: Outcomes) -> None:
        transitions, settings = outcomes.transitions, self.settings
        episodes = [
            np.vstack([transitions.features[rows][:1], transitions.next_features[rows]])
            for rows in (transitions.dialogue == i for i in np.flatnonzero(outcomes.success))
        ]
        if not episodes:
            raise InputError(
                f"SDN requires successful demonstrations, got 0 of {len(outcomes.success)}"
            )
        self.segmenter.fit(episodes, settings.segments, settings.discovery_steps, self.rng)
        super().warm_start(outcomes)

    def _is_subgoal_reached(self, outcomes: Outcomes, option_indices: np.ndarray) -> np.ndarray:
        """Every end of a segment is a subgoal, except the end of a failed episode."""
        return ~outcomes.transitions.last | outcomes.success[outcomes.transitions.dialogue]
