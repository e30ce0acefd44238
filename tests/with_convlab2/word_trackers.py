"""ConvLab-2's TRADE and SUMBT trackers, with an oracle in place of the network.

Importing their modules requires weights and old libraries, so their methods are read from source.
"""

import ast
import copy

from convlab2.dst.rule.multiwoz import RuleDST, normalize_value
from convlab2.util.multiwoz.multiwoz_slot_trans import REF_SYS_DA, REF_USR_DA
from convlab2.util.multiwoz.state import default_state

from convlab_bpl.convlab2 import CHECKOUT

_GLOBALS = {"copy": copy, "normalize_value": normalize_value}
_GLOBALS |= {"REF_SYS_DA": REF_SYS_DA, "REF_USR_DA": REF_USR_DA}


def _load_tracker_class(path, *methods):
    """Return a class with a tracker's `methods` and the keyword table of its constructor."""
    nodes = list(ast.walk(ast.parse((CHECKOUT / "convlab2/dst" / path).read_text("utf-8"))))
    definitions = [n for n in nodes if isinstance(n, ast.FunctionDef) and n.name in methods]
    keywords = next(n for n in nodes if isinstance(n, ast.For) and "det_dic[key" in ast.unparse(n))
    scope = dict(_GLOBALS)
    exec(compile(ast.Module(definitions, []), path, "exec"), scope)
    scope["self"] = tracker = type("Tracker", (), {m: scope[m] for m in methods} | {"det_dic": {}})
    exec(compile(ast.Module([keywords], []), path, "exec"), scope)
    return tracker


class _OracleTracker:
    """`true_belief` maps each (domain, slot) to the value that the user last informed."""

    def init_session(self):
        self.state, self.true_belief = default_state(), {}

    def track_acts(self, acts):
        for intent, domain, slot, value in acts:
            names = {short: name for name, short in REF_USR_DA.get(domain, {}).items()}
            if intent == "Inform" and slot in names:
                self.true_belief[domain.lower(), names[slot]] = value


class Trade(
    _OracleTracker,
    _load_tracker_class(
        "trade/multiwoz/trade.py", "detect_requestable_slots", "reformat_belief_state"
    ),
):
    value_dict = RuleDST().value_dict

    def update(self, sentence):
        predicted = [
            f"{domain}-{slot}-{value}" for (domain, slot), value in self.true_belief.items()
        ]
        self.reformat_belief_state(predicted, self.state["belief_state"])
        for domain, slots in self.detect_requestable_slots(sentence).items():
            self.state["request_state"].setdefault(domain, {}).update(slots)
        return self.state


class Sumbt(
    _OracleTracker,
    _load_tracker_class("sumbt/multiwoz/sumbt.py", "detect_requestable_slots", "update"),
):
    def construct_query(self, history):
        return history

    def predict(self, query):
        surface_forms = {"dontcare": "do not care", "guesthouse": "guest house"}
        surface_forms |= {"swimmingpool": "swimming pool", "concerthall": "concert hall"}
        return [
            f"{d}-{slot}-{surface_forms.get(value, value)}"
            for (d, slot), value in self.true_belief.items()
        ]
