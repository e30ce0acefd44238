"""The ConvLab-2 adapters. No other package imports ConvLab-2."""

import warnings
from pathlib import Path

from convlab_bpl.errors import InputError


class ConvLab2MissingError(InputError, ImportError):
    """ConvLab-2 cannot be imported. The message has the installation steps."""


try:
    with warnings.catch_warnings():
        # Its sources, written for Python 3.6, are compiled on first import.
        warnings.simplefilter("ignore", SyntaxWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        import convlab2.policy.rule.multiwoz
except (ImportError, FileNotFoundError) as error:
    raise ConvLab2MissingError(
        f"ConvLab-2 cannot be imported ({error}). To get it:\n"
        "  git clone https://github.com/thu-coai/ConvLab-2\n"
        '  export PYTHONPATH="$PWD/ConvLab-2"\n'
        "and install convlab-bpl with its convlab2 extra: pip install '.[convlab2]'"
    ) from error

CHECKOUT: Path = Path(convlab2.get_root_path())

from convlab_bpl.convlab2.language import BPLNLG, BPLNLU  # noqa: E402
from convlab_bpl.convlab2.policy import BPLPolicy  # noqa: E402
from convlab_bpl.convlab2.user import BPLUserPolicy  # noqa: E402
from convlab_bpl.convlab_common.reward_routing import UserRewardEvaluator  # noqa: E402

__all__ = [
    "BPLNLG",
    "BPLNLU",
    "CHECKOUT",
    "BPLPolicy",
    "BPLUserPolicy",
    "ConvLab2MissingError",
    "UserRewardEvaluator",
]
