"""Goal curricula for task-oriented dialogue policies, as an extension of ConvLab-2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from convlab_bpl.core.version import __version__ as __version__

if TYPE_CHECKING:
    from convlab_bpl.assistant.assistant import Assistant
    from convlab_bpl.curricula import Curriculum
    from convlab_bpl.errors import InputError
    from convlab_bpl.experiment.comparison import compare
    from convlab_bpl.experiment.config import Config
    from convlab_bpl.experiment.run import train
    from convlab_bpl.learners import Learner
    from convlab_bpl.policies import load_policy
    from convlab_bpl.rewards import Reward
    from convlab_bpl.simulation.multi_domain.users.python_user import PythonUser
    from convlab_bpl.tasks import open_task

# These names are imported lazily, so that `convlab-bpl --help` does not import Numba.
_MODULES = {
    "Assistant": "assistant.assistant",
    "Config": "experiment.config",
    "Curriculum": "curricula",
    "InputError": "errors",
    "Learner": "learners",
    "PythonUser": "simulation.multi_domain.users.python_user",
    "Reward": "rewards",
    "compare": "experiment.comparison",
    "load_policy": "policies",
    "open_task": "tasks",
    "train": "experiment.run",
}

__all__ = [
    "Assistant",
    "Config",
    "Curriculum",
    "InputError",
    "Learner",
    "PythonUser",
    "Reward",
    "compare",
    "load_policy",
    "open_task",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
