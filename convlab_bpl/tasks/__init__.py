"""Task definitions, and `open_task`, which loads a task by name."""

from pathlib import Path
from typing import TYPE_CHECKING

from convlab_bpl.core.components import find_class
from convlab_bpl.core.settings import read_table
from convlab_bpl.errors import InputError, make_unknown_name_error

if TYPE_CHECKING:
    from convlab_bpl.tasks.base import Task

TASKS = ("multiwoz", "movie", "restaurant", "taxi")


def is_task_file(name: str) -> bool:
    """Return whether `name` is the path of a TOML task file."""
    return name.lower().endswith(".toml")


def is_task_class(name: str) -> bool:
    """Return whether `name` has the form `module:Class`."""
    return ":" in name and not is_task_file(name)


def get_short_name(name: str) -> str:
    """Return a task's name without its directory or module, for run directories and tables."""
    return name.rpartition(":")[2] if is_task_class(name) else Path(name).stem


def load_task_class(name: str) -> "type[Task]":
    """Import the `Task` subclass that `name` gives as `module:Class`."""
    from convlab_bpl.tasks.base import Task

    return find_class(name, {}, Task)  # type: ignore[type-abstract]


def is_multi_domain(name: str) -> bool:
    """Return whether a task uses the multi-domain simulator, which has several users and spaces."""
    if is_task_class(name):
        from convlab_bpl.tasks.multi_domain import MultiDomain

        return issubclass(load_task_class(name), MultiDomain)
    if is_task_file(name) and (path := Path(name).expanduser()).is_file():
        return "domains" in read_table(path)
    return name.lower() == "multiwoz"


def open_task(
    name: str | Path, data: str | Path | None = None, space: str = "summary", mask: bool = True
) -> "Task":
    """Load a task. Only the modules of that task are imported.

    Args:
        name: One of TASKS, the path of a task file, or `module:Class`.
        data: The directory with the task's data. Default: the cache, or a task file's own paths.
        space: The observation and action space of a multi-domain task.
        mask: Whether to apply the action mask. Only MultiWOZ's convlab2 spaces allow False.
    """
    name, data = str(name), Path(data).expanduser() if data else None
    if name.lower() == "multiwoz":
        from convlab_bpl.tasks.multiwoz.task import MultiWOZ

        return MultiWOZ(data, space, mask)
    has_spaces = is_multi_domain(name)
    if space.startswith("convlab2") and ":" not in space or (space != "summary" and not has_spaces):
        raise InputError(f"space={space!r} requires the task multiwoz, got task={name!r}")
    if not mask:
        raise InputError(
            f"mask=False requires a convlab2 space of the task multiwoz, got task={name!r}"
        )
    if is_task_class(name):
        return load_task_class(name)(data=data, space=space)  # type: ignore[call-arg]
    if has_spaces:
        from convlab_bpl.tasks.own.task import OwnTask

        return OwnTask(name, data, space)
    if is_task_file(name):
        from convlab_bpl.tasks.single_domain.custom import load_table_task

        return load_table_task(Path(name).expanduser(), data)
    if name.lower() in TASKS:
        from convlab_bpl.tasks.single_domain.published import load_published_task

        return load_published_task(name.lower(), data)
    raise make_unknown_name_error("task", name, [*TASKS, "your_task.toml", "your_module:YourTask"])
