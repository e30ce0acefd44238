"""The ConvLab-3 adapters."""

import warnings
from pathlib import Path

from convlab_bpl.errors import InputError


class ConvLab3MissingError(InputError, ImportError):
    """ConvLab-3 cannot be imported. The message has the installation steps."""


try:
    with warnings.catch_warnings(action="ignore"):
        import convlab

        CHECKOUT: Path = Path(convlab.get_root_path())
        # If this file is missing, importing ConvLab-3's user downloads and executes it.
        (CHECKOUT / "data/unified_datasets/multiwoz21/preprocess.py").stat()
        import convlab.evaluator.multiwoz_eval
except (ImportError, FileNotFoundError) as error:
    raise ConvLab3MissingError(
        f"ConvLab-3 cannot be imported ({error}). To get it, with its data:\n"
        "  git clone https://github.com/ConvLab/ConvLab-3\n"
        '  export PYTHONPATH="$PWD/ConvLab-3"\n'
        "and install convlab-bpl with its convlab3 extra: pip install '.[convlab3]'"
    ) from error

from convlab_bpl.convlab3.language import BPLNLG, BPLNLU  # noqa: E402
from convlab_bpl.convlab3.policy import BPLPolicy  # noqa: E402
from convlab_bpl.convlab3.user import BPLUserPolicy  # noqa: E402
from convlab_bpl.convlab_common.reward_routing import UserRewardEvaluator  # noqa: E402

__all__ = [
    "BPLNLG",
    "BPLNLU",
    "CHECKOUT",
    "BPLPolicy",
    "BPLUserPolicy",
    "ConvLab3MissingError",
    "UserRewardEvaluator",
]
