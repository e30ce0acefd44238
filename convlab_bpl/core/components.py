"""The base classes of curricula and learners, and the lookup of a class by its name."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from convlab_bpl.core import settings
from convlab_bpl.dialogues import Setup
from convlab_bpl.errors import InputError, make_unknown_name_error

T = TypeVar("T")


def is_built_in(definition: Any) -> bool:
    """Return whether this package defines the class or function `definition`."""
    return definition.__module__.startswith("convlab_bpl.")


class Checkpointable:
    """Saves and restores its attributes, so that a run resumes exactly.

    An attribute may be a number, a string, an array, a tensor, a list, set or dict of those, a
    random generator, or an object with a `state_dict`, such as a torch module or optimizer.
    Attribute names are the checkpoint's keys: add a rename to `migrations/checkpoint.py`.
    """

    # Attributes that the constructor of a resumed run sets again.
    _EXCLUDED_FROM_STATE: ClassVar = frozenset({"settings", "setup", "pool"})

    def state_dict(self) -> dict[str, Any]:
        """Return the state of every attribute that is not in `_EXCLUDED_FROM_STATE`."""
        state = {k: v for k, v in vars(self).items() if k not in self._EXCLUDED_FROM_STATE}
        for name, value in state.items():
            if isinstance(value, np.random.Generator):
                state[name] = value.bit_generator.state
            elif hasattr(value, "state_dict"):
                state[name] = value.state_dict()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the result of `state_dict`, in place where other objects may share a value.

        Raises:
            InputError: If a key is missing or unknown, or an array has another shape. A custom
                class may create or resize attributes after `__init__`, so only missing keys are
                errors there, and only if it does not override this method.
        """
        cls, expected = type(self), self.state_dict()
        prefix = f"cannot load the state of {cls.__name__}"
        if is_built_in(cls.load_state_dict) and (missing := expected.keys() - state.keys()):
            raise InputError(f"{prefix}: missing keys {sorted(missing)}")
        if is_built_in(cls) and (unknown := state.keys() - expected.keys()):
            raise InputError(f"{prefix}: unknown keys {sorted(unknown)}, expected {[*expected]}")
        for name, saved in state.items():
            value: Any = getattr(self, name, None)
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = saved
            elif hasattr(value, "load_state_dict"):
                value.load_state_dict(saved)
            elif hasattr(value, "copy_"):
                value.detach().copy_(saved)  # a tensor, which may have views
            elif isinstance(value, dict):
                value.clear()  # keeps its type, such as defaultdict
                dict.update(value, saved)
            elif is_built_in(cls) and isinstance(value, np.ndarray) and value.shape != saved.shape:
                # Kernels do not check bounds.
                raise InputError(f"{prefix}: {name} needs shape {value.shape}, got {saved.shape}")
            else:
                setattr(self, name, saved)


class Component(Checkpointable):
    """The base class of curricula and learners: validated settings, a `Setup` and a generator."""

    class Settings(settings.Settings):
        """The component's settings, as pydantic fields. A subclass adds its own."""

    def __init__(self, settings: Any, setup: Setup, rng: np.random.Generator) -> None:
        self.settings, self.setup, self.rng = settings, setup, rng

    def report(self) -> dict[str, float]:
        """Return metrics to add to each row of `metrics.jsonl`."""
        return {}


def import_object(name: str, role: str) -> Any:
    """Import the object that `name`, as `module:Class`, refers to. `role` is for error messages."""
    module, _, attribute = name.partition(":")
    if not (module and attribute):
        raise InputError(f"name the {role} as your_module:YourClass, not as {name!r}")
    if module.startswith(".") or module.endswith(".py"):
        raise InputError(f"name the {role}'s module, not its file: {Path(module).stem}:{attribute}")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load the {role} {name!r}: {error}") from error


def find_class(
    name: str, built_in: Mapping[str, str], base: type[T], *other_bases: type[Any]
) -> type[T]:
    """Return the concrete subclass of any base for a key of `built_in` or for `module:Class`."""
    role, import_path = base.__name__.lower(), built_in.get(name, name)
    if not all(import_path.partition(":")):
        raise make_unknown_name_error(role, name, [*built_in, "your_module:YourClass"])
    cls = import_object(import_path, role)
    bases = base, *other_bases
    if not (isinstance(cls, type) and issubclass(cls, bases)):
        raise InputError(f"{name!r} is not a subclass of {' or '.join(b.__name__ for b in bases)}")
    if missing := sorted(getattr(cls, "__abstractmethods__", ())):
        raise InputError(f"{name!r} lacks the method {missing[0]}")
    return cls
