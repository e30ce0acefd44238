"""The NLU and the NLG for ConvLab-3's pipelines."""

from convlab.nlg import NLG
from convlab.nlu import NLU

from convlab_bpl.convlab3 import CHECKOUT
from convlab_bpl.convlab_common.nlg import SystemGenerator
from convlab_bpl.convlab_common.nlu import UserParser
from convlab_bpl.dialogues import Act
from convlab_bpl.tasks.multiwoz.unified_agent import convert_act


class BPLNLU(UserParser, NLU):  # type: ignore[misc]
    """Maps a MultiWOZ user's message to ConvLab-3's acts."""

    checkout = CHECKOUT
    template_path = CHECKOUT / "convlab/nlg/template/multiwoz/manual_system_template_nlg.json"

    def _format_act(self, act: Act) -> Act:
        [unified_act] = convert_act(super()._format_act(act), act[1])
        # ConvLab-3's user keeps the capitals of this one slot.
        return ["NotBook" if field == "notbook" else field for field in unified_act]


class BPLNLG(SystemGenerator, NLG):  # type: ignore[misc]
    """Maps a MultiWOZ system's acts to English."""

    checkout = CHECKOUT
