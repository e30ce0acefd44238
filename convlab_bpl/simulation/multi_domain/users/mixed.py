"""A mixture of the agenda user and the stochastic `people` user."""

from typing import Any

import numpy as np

from convlab_bpl.simulation.multi_domain.database import Database
from convlab_bpl.simulation.multi_domain.noise import ConfusionTable
from convlab_bpl.simulation.multi_domain.users.agenda import AgendaUser
from convlab_bpl.simulation.multi_domain.users.base import User
from convlab_bpl.simulation.multi_domain.users.people.behaviors import BehaviorRates, Probability
from convlab_bpl.simulation.multi_domain.users.people.user import StochasticUser
from convlab_bpl.simulation.records import define_record

# A user's random stream starts from the seed's high digits, so the low ones can select the class.
_SEED_MODULUS = 1_000


class MixedUser(User):
    """Sample one of the two user classes for each episode. The policy does not observe which."""

    class Settings(BehaviorRates):
        people_share: Probability = 0.5
        """The fraction of dialogues with the `people` user. The others have the agenda user."""

    memory_type = define_record(is_stochastic=np.bool_)

    def __init__(self, settings: Any, database: Database, confusions: ConfusionTable) -> None:
        super().__init__(settings, database, confusions)
        self._users = [
            user_class(settings, database, confusions)
            for user_class in (AgendaUser, StochasticUser)
        ]
        self.memories += [user.memory for user in self._users]

    def begin(self, user_states: np.ndarray, env_indices: np.ndarray, seeds: np.ndarray) -> None:
        is_stochastic = seeds % _SEED_MODULUS < _SEED_MODULUS * self.settings.people_share
        self.memory.records["is_stochastic"][env_indices] = is_stochastic
        for user, selected in zip(self._users, (~is_stochastic, is_stochastic), strict=True):
            user.begin(user_states, env_indices[selected], seeds[selected])

    def reply(
        self, system_states: np.ndarray, user_states: np.ndarray, env_indices: np.ndarray
    ) -> np.ndarray:
        is_stochastic, done = (
            self.memory.records["is_stochastic"][env_indices],
            np.empty(len(env_indices), bool),
        )
        for user, selected in zip(self._users, (~is_stochastic, is_stochastic), strict=True):
            done[selected] = user.reply(system_states, user_states, env_indices[selected])
        return done
