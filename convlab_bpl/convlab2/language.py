"""The NLU and the NLG for ConvLab-2's pipelines."""

from convlab2.nlg import NLG
from convlab2.nlu import NLU

from convlab_bpl.convlab2 import CHECKOUT
from convlab_bpl.convlab_common.nlg import SystemGenerator
from convlab_bpl.convlab_common.nlu import UserParser


class BPLNLU(UserParser, NLU):  # type: ignore[misc]
    """Maps a MultiWOZ user's message to ConvLab-2's acts."""

    checkout = CHECKOUT
    template_path = CHECKOUT / "convlab2/nlg/template/multiwoz/manual_system_template_nlg.json"


class BPLNLG(SystemGenerator, NLG):  # type: ignore[misc]
    """Maps a MultiWOZ system's acts to English."""

    checkout = CHECKOUT
