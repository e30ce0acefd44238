"""ConvLab-3's agenda user, with goals from a curriculum."""

from typing import Any

from convlab.dialog_agent import BiSession
from convlab.dialog_agent.env import Environment
from convlab.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab.policy.rule.multiwoz import policy_agenda_multiwoz as agenda_module

from convlab_bpl.convlab3 import CHECKOUT
from convlab_bpl.convlab_common.randomness import rebind_globals, seed_global_rngs
from convlab_bpl.convlab_common.upstream import SeededAgenda, SeededUser
from convlab_bpl.convlab_common.user import CurriculumUser
from convlab_bpl.dialogues import Act

# mypy: allow-subclassing-any


class _Agenda(SeededAgenda, agenda_module.Agenda):
    """ConvLab-3's agenda, which samples from `rng`."""


class _User(SeededUser, agenda_module.UserPolicyAgendaMultiWoz):
    goal_class, agenda_class = agenda_module.Goal, _Agenda

    def predict(self, sys_dialog_act: list[Act]) -> Any:
        """Return the user's reply. Unlike ConvLab-2's user, it samples the number of acts."""
        return rebind_globals(super().predict.__func__, random=self.agenda.rng)(
            self, sys_dialog_act
        )


class _Evaluator(MultiWozEvaluator):
    """Skips the booking slots, which need a tracker's state. The built-in evaluator checks them."""

    def __init__(self) -> None:
        super().__init__(check_book_constraints=False)

    def task_success(self) -> Any:
        # Its database generates a random taxi with the global generator.
        with seed_global_rngs(0):
            return super().task_success()


class BPLUserPolicy(CurriculumUser, _User):
    """A replacement for `RulePolicy(character="usr")`. The arguments are `CurriculumUser`'s."""

    checkout, evaluator_class = CHECKOUT, _Evaluator
    environment_class, session_class = Environment, BiSession

    def init_session(self, goal: Any = None) -> None:
        """Start a dialogue on the next goal, or on `goal`. See `replace_goals`."""
        self.start_session(goal)
