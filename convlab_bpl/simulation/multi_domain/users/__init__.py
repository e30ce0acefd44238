"""The registry of simulated users, keyed by the values of the `user` setting."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from convlab_bpl.core.components import find_class
from convlab_bpl.core.settings import Settings
from convlab_bpl.simulation.multi_domain.users.python_user import PythonUser

if TYPE_CHECKING:
    from convlab_bpl.simulation.multi_domain.users.base import User

USERS = {
    "agenda": f"{__name__}.agenda:AgendaUser",
    "people": f"{__name__}.people.user:StochasticUser",
    "mixed": f"{__name__}.mixed:MixedUser",
}


def parse_user_config(user: Mapping[str, Any]) -> "tuple[type[User | PythonUser], Settings]":
    """Return the class that `user["name"]` selects, and the other keys as validated settings."""
    from convlab_bpl.simulation.multi_domain.users.base import User  # deferred: imports Numba

    settings = dict(user)
    name = str(settings.pop("name", "agenda"))
    user_class: type[User | PythonUser] = find_class(name, USERS, User, PythonUser)  # type: ignore[type-abstract]
    return user_class, user_class.Settings.parse(settings, "user.")
