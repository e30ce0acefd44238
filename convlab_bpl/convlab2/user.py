"""ConvLab-2's agenda user, with goals from a curriculum."""

from typing import Any

from convlab2.dialog_agent import BiSession
from convlab2.dialog_agent.env import Environment

from convlab_bpl.convlab2 import CHECKOUT, upstream
from convlab_bpl.convlab_common.user import CurriculumUser


class BPLUserPolicy(CurriculumUser, upstream.User):
    """A replacement for `RulePolicy(character="usr")`. The arguments are `CurriculumUser`'s."""

    checkout, evaluator_class = CHECKOUT, upstream.Evaluator
    environment_class, session_class = Environment, BiSession

    def init_session(self, ini_goal: Any = None) -> None:
        """Start a dialogue on the next goal, or on `ini_goal` without updating the curriculum."""
        self.start_session(ini_goal)
