"""Exceptions that the CLI prints as one message, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """An option, a file or the data is invalid. The message names the cause."""


class DivergedError(ArithmeticError):
    """A loss or a weight became NaN or infinite during training."""


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> InputError:
    """Return the error for a `name` outside `valid_names`, with the closest match as a hint."""
    # The repr of a NumPy string includes its type.
    name, names = str(name) if isinstance(name, str) else name, list(map(str, valid_names))
    matches = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    choices = f"Choose from: {', '.join(names)}" if names else "There is none to choose here"
    return InputError(f"unknown {category} {name!r}.{hint} {choices}")


def check_format(file: object, actual_format: object, latest_format: int) -> None:
    """Raise an InputError that names `file`, unless `1 <= actual_format <= latest_format`."""
    if str(actual_format) not in map(str, range(1, latest_format + 1)):
        raise InputError(f"{file} has format {actual_format}; upgrade convlab-bpl to read it")


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert an ImportError in the block into an InputError that names the `extra` to install."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{error}. Install convlab-bpl with its {extra} extra: pip install '.[{extra}]'"
        ) from error
