"""Routes the user's reward (BPL, equation 2) through ConvLab's evaluator to the learner."""

import inspect
from typing import Any


class UserRewardEvaluator:
    """Wraps a ConvLab evaluator, so that `get_reward` returns the reward of `user`.

    Pass it to an environment or a session in place of the evaluator. Other attributes are
    delegated to the evaluator.
    """

    def __init__(self, evaluator: Any, user: Any) -> None:
        self.evaluator, self.user = evaluator, user

    def __getattr__(self, name: str) -> Any:
        if name == "evaluator":  # It is not set yet during unpickling.
            raise AttributeError(name)
        return getattr(self.evaluator, name)

    def get_reward(self, terminated: bool = False) -> Any:
        return self.user.get_reward()


class _BoundEvaluator(UserRewardEvaluator):
    """Bound to one environment or session, `owner`, whose user may be replaced later."""

    def __init__(self, evaluator: Any, owner: Any) -> None:
        self.evaluator, self.owner = evaluator, owner

    def get_reward(self, *args: Any, **kwargs: Any) -> Any:
        is_environment = hasattr(self.owner, "usr")
        agent = self.owner.usr if is_environment else self.owner.user_agent
        # ConvLab's evaluation scripts give a session its goals, and report the evaluator's return.
        attribute = "has_curriculum" if is_environment else "uses_curriculum_goal"
        if getattr(agent.policy, attribute, False):
            return agent.get_reward()
        return self.evaluator.get_reward(*args, **kwargs)


def route_reward(*owner_classes: type) -> None:
    """Make the calling `Environment` or `BiSession`, if there is one, return its user's reward.

    One that has an evaluator never calls its user's `get_reward`, so a subgoal would have the
    reward of a full goal. It passes no reference to itself to the user, so it is found on the
    call stack.
    """
    if (owner := find_caller(*owner_classes)) is None:
        return
    evaluator = owner.evaluator
    if isinstance(evaluator, _BoundEvaluator):
        if evaluator.owner is not owner:
            owner.evaluator = _BoundEvaluator(evaluator.evaluator, owner)
    elif evaluator and not isinstance(evaluator, UserRewardEvaluator):
        owner.evaluator = _BoundEvaluator(evaluator, owner)


def find_caller(*classes: type) -> Any:
    """Return the innermost instance of `classes` that has a method on the call stack, or None."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        code = frame.f_code
        caller = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if isinstance(caller, classes):
            return caller
    return None
