"""Records a built-in simulator's dialogue in the format of the recorded ConvLab-2 dialogues."""

import math

import numpy as np
from helpers import ROOT

from convlab_bpl.envs.rollouts import iterate_steps
from convlab_bpl.simulation.base import SINGLE_ENV, NoiseChannel
from convlab_bpl.simulation.multi_domain.spaces.convlab2.space import ConvLab2Space
from convlab_bpl.tasks.multiwoz.schema import DOMAINS, SLOTS

RECORDED = ROOT / "tests/data/convlab2_dialogues.jsonl"
RECORDED_IN_SPACE = ROOT / "tests/data/convlab2_space_dialogues.jsonl"
RECORDED_STATES = ROOT / "tests/data/tracker_states.json"
SCORES = ("success", "complete", "inform_precision", "inform_recall", "inform_f1", "book_rate")


def round_scores(scores):
    return [None if s is None or math.isnan(s) else round(float(s), 6) for s in scores]


def flatten_upstream_belief(state):
    return {
        f"{domain} {slot}": value.lower()
        for domain, blocks in state["belief_state"].items()
        for slot, value in (blocks["semi"] | blocks["book"]).items()
        if value
    }


def record_builtin_dialogue(task, goal, seed, actor):
    """Run one episode on `goal`, a pool of size 1. Return its goal, seed, turns and scores."""
    simulator = task.create_simulator(NoiseChannel())
    id_to_value = task.ontology.vocabulary.id_to_value
    is_convlab2 = isinstance(simulator.space, ConvLab2Space)

    def record_turn(actions):
        system_acts, user_acts = simulator.get_last_turn(0)
        value_codes = simulator.system_state[0]["tracker"]["belief"]
        if is_convlab2:
            value_codes = simulator.space.memory.records[0]["values"]
        belief = {
            f"{DOMAINS[domain]} {SLOTS[slot]}": id_to_value[value_codes[domain, slot]].lower()
            for domain, slot in np.argwhere(value_codes)
        }
        turn = {"actions": actions, "system": system_acts, "user": user_acts, "belief": belief}
        if is_convlab2:
            turn["features"] = np.flatnonzero(simulator.get_observations(SINGLE_ENV)[0]).tolist()
        return turn

    simulator.reset(goal, np.array([[seed, 1]]))
    turns = [record_turn([])]
    for _, actions, _ in iterate_steps(simulator, actor, 1):
        turns.append(record_turn(np.array(task.actions)[actions[0]].tolist()))
    scores = round_scores(simulator.get_results()[0][name] for name in SCORES)
    return {"goal": goal[0].to_dict(), "seed": seed, "turns": turns, "verdict": scores}
