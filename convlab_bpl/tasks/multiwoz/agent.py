"""Runs a policy in a live MultiWOZ dialogue, with ConvLab-2's states and acts."""

from collections.abc import Mapping
from itertools import islice, product
from typing import Any

import numpy as np

from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.simulation.multi_domain.acts import (
    INFORM,
    CodedAct,
    read_coded_acts,
    write_coded_acts,
)
from convlab_bpl.simulation.multi_domain.schema import MAX_SLOTS, OUT_OF_VOCABULARY
from convlab_bpl.tasks.multi_domain import MultiDomain
from convlab_bpl.tasks.multi_domain_agent import MultiDomainAgent
from convlab_bpl.tasks.multiwoz.act_codec import encode_user_acts
from convlab_bpl.tasks.multiwoz.state import SlotKey, StateDiffer, read_state
from convlab_bpl.tasks.multiwoz.values import ValueEncoder, split_alternatives

_MAX_COMBINATIONS = 256


class MultiWOZAgent(MultiDomainAgent):
    """Maps a tracker state or user acts to system acts in ConvLab-2's format."""

    def __init__(self, task: MultiDomain, value_encoder: ValueEncoder, policy: Actor) -> None:
        self._value_encoder = value_encoder
        super().__init__(task, task.task_data, policy)

    def reset(self) -> None:
        super().reset()
        self._state_differ = StateDiffer(self._value_encoder)
        self._alternatives: dict[SlotKey, list[int]] = {}
        # The text of each out-of-vocabulary value, which the system's acts repeat.
        self._unknown_values: dict[SlotKey, str] = {}
        self.states_used = 0

    def respond(self, state: Mapping[str, Any]) -> list[Act]:
        """Return the system acts for a ConvLab dialogue state. A new episode resets the agent."""
        tracker_state = read_state(state)
        if self._state_differ.is_new_episode(tracker_state):
            self.reset()
        self.states_used += 1
        if not (system_acts := self.reply(self._state_differ.diff_state(tracker_state))):
            self._state_differ.record_empty_turn()
        return system_acts

    def reply(self, acts: list[Act]) -> list[Act]:
        if acts and all(str(act[0]).lower() == "bye" for act in acts):
            return [["bye", "general", "none", "none"]]
        system_acts = super().reply(acts)
        if self._unknown_values:
            coded_acts = read_coded_acts(self._simulator.system_state[0]["system_turn"])
            for act, (_, domain, slot, value) in zip(system_acts, coded_acts, strict=False):
                if value == OUT_OF_VOCABULARY:
                    act[3] = self._unknown_values.get((domain, slot), act[3])
        return system_acts

    def _write_user_turn(self, acts: list[Act]) -> None:
        write_coded_acts(self._simulator.system_state[0]["user_turn"], self._encode_turn(acts))

    def _encode_turn(self, acts: list[Act]) -> list[CodedAct]:
        """Encode `acts`. For a value such as `cheap|moderate`, use an alternative that matches."""
        coded_acts, informed = [], {}
        for *prefix, value in acts:
            texts = split_alternatives(str(value))
            variants = encode_user_acts(
                ([*prefix, text] for text in texts),
                self._value_encoder,
                self._task.space.none_is_value,
            )
            coded_acts += variants[:1]
            if variants and variants[0][0] == INFORM and variants[0][2] < MAX_SLOTS:
                informed[variants[0][1:3]] = [variant[3] for variant in variants]
                if variants[0][3] == OUT_OF_VOCABULARY:
                    self._unknown_values[variants[0][1:3]] = texts[0]
        self._alternatives = {
            key: codes for key, codes in (self._alternatives | informed).items() if len(codes) > 1
        }
        domain = coded_acts[-1][1] if coded_acts else None
        options = {slot: codes for (d, slot), codes in self._alternatives.items() if d == domain}
        if domain is None or not options or not informed:
            return coded_acts
        belief = self._simulator.system_state[0].tracker.resolved_belief.copy()
        for key, codes in informed.items():
            belief[key] = codes[0]
        combinations = list(islice(product(*options.values()), _MAX_COMBINATIONS))
        candidates = np.repeat(belief[None], len(combinations), axis=0)
        candidates[:, domain, list(options)] = combinations
        is_unmatched = self._task.get_unmatched_mask(candidates, offers_only=True)[:, domain]
        return coded_acts + [
            (INFORM, domain, slot, code)
            for slot, code in zip(options, combinations[is_unmatched.argmin()], strict=True)
            if code != belief[domain, slot]
        ]
