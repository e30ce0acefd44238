"""ConvLab-3's agenda user as a `PythonUser`, for `--user convlab3_user:ConvLab3User`."""

from convlab_bpl import PythonUser
from convlab_bpl.convlab3.user import _User as AgendaUser
from convlab_bpl.convlab_common.randomness import SeededRandom
from convlab_bpl.convlab_common.upstream import copy_prototype
from convlab_bpl.data.goal_files import parse_goal

UNIFIED_SLOTS = {
    "none": "",
    "pricerange": "price range",
    "leaveAt": "leave at",
    "arriveBy": "arrive by",
    "trainID": "train id",
    "car type": "type",
    **{slot: f"book {slot}" for slot in ("people", "stay", "day", "time")},
}
TRAIN_SLOTS = UNIFIED_SLOTS | {"day": "day"}


def convert_act(intent, domain, slot, value):
    """Yield a system act in ConvLab-3's format, as `BPLPolicy` would send it."""
    slot = (TRAIN_SLOTS if domain == "train" else UNIFIED_SLOTS).get(slot, slot)
    value = "" if intent == "request" or value == "none" else value
    if intent in ("book", "offerbooked"):
        if slot in ("ref", ""):
            yield ["book", domain, "", value]
        if slot:
            yield ["inform", domain, slot, value]
    else:
        yield ["inform" if intent == "confirm" else intent, domain, slot, value]


class ConvLab3User(PythonUser):
    def start_dialogue(self, goal):
        self.user = copy_prototype(AgendaUser)
        self.user.start_dialogue(
            parse_goal(goal), SeededRandom(int(self.rng.integers(1, 2**31 - 1)))
        )

    def reply(self, system_acts):
        acts = self.user.predict([unified for act in system_acts for unified in convert_act(*act)])
        return [[*head, value or "none"] for *head, value in acts]

    def is_done(self):
        return self.user.is_terminated()
