"""The agent that runs a policy against an external user in a single-domain task."""

from convlab_bpl.dialogues import Act, Actor
from convlab_bpl.simulation.agent import LiveAgent
from convlab_bpl.simulation.base import NoiseChannel
from convlab_bpl.simulation.bitsets import to_bit
from convlab_bpl.simulation.single_domain.schema import INFORM, INTENTS, PLACEHOLDER, REQUEST
from convlab_bpl.simulation.single_domain.simulator import SingleDomainSimulator, TaskData


class SingleDomainAgent(LiveAgent):
    """Converts an external user's acts to the turns that the platform's user would generate."""

    def __init__(self, task_data: TaskData, policy: Actor) -> None:
        self._ontology = task_data.ontology
        super().__init__(SingleDomainSimulator(task_data, NoiseChannel()), policy)

    def _write_user_turn(self, acts: list[Act]) -> None:
        ontology, state = self._ontology, self._simulator.system_state[0]
        system_turn, turn = state.tracker.turn, state.user_turn
        # A person requests a slot once, but policies are trained on the simulated user, which
        # repeats its pending requests.
        turn.informed_slots = 0
        turn.requested_slots &= 0 if system_turn.requested_slots else ~system_turn.informed_slots
        for intent, _, slot_name, value in acts:
            if slot_name in ontology.slots and intent == "request":
                turn.requested_slots |= to_bit(ontology.slots.index(slot_name))
            elif slot_name in ontology.slots:
                slot = ontology.slots.index(slot_name)
                turn.informed_slots |= to_bit(slot)
                turn.values[slot] = ontology.vocabulary.get(
                    ontology.normalize_value(slot_name, value), PLACEHOLDER
                )
        slotless = (INTENTS.index(act[0]) for act in acts if act[2] == "none" and act[0] in INTENTS)
        turn.intent = next(slotless, REQUEST if turn.requested_slots else INFORM)
