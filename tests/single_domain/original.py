"""Python 2: runs episodes on a checkout of the Microsoft Dialogue Challenge platform.

Reads a job as JSON and writes the result as JSON. With `seconds`, it times the rule agent.
With `custom_task`, the movie task's user and tracker use its rows, goals, values and slots.
"""

import copy
import glob
import json
import os
import pickle
import random
import sys
import time
from collections import OrderedDict

job = json.load(sys.stdin)
result_file, sys.stdout = sys.stdout, sys.stderr
sys.dont_write_bytecode = True
os.chdir(os.path.join(job["checkout"], "system/src"))
sys.path.insert(0, ".")

from deep_dialog import dialog_config, usersims
from deep_dialog.agents import AgentDQN
from deep_dialog.dialog_system import DialogManager, text_to_dict
from deep_dialog.nlg import nlg

task, custom_task = str(job.get("task", "movie")), job.get("custom_task")
data_directory = "deep_dialog/data_" + task + "/"
intents = text_to_dict(data_directory + "dia_acts.txt")
if custom_task:
    table, goals, values = (
        dict(enumerate(custom_task["rows"])),
        custom_task["goals"],
        custom_task["values"],
    )
    slots = dict((slot, index) for index, slot in enumerate(custom_task["slots"]))
else:
    table, goals, values = (pickle.load(open(data_directory + name, "rb")) for name in job["files"])
    slots = text_to_dict(
        data_directory + ("slot_set.txt" if task == "movie" else task + "_slots.txt")
    )
dialog_config.run_mode = 3
settings = dict.fromkeys(("epsilon", "agent_act_level", "simulator_act_level"), 0)
settings.update(agent_run_mode=3, simulator_run_mode=3, learning_phase="all", warm_start=1)
settings.update(job["settings"], trained_model_path=None)
user_class = getattr(usersims, "Rule" + task.replace("movie", "").capitalize() + "Simulator")
user = user_class(values, intents, slots, {"all": goals}, settings)
agent = AgentDQN(table, intents, slots, settings)
generator = nlg()
generator.load_predefine_act_nl_pairs(sorted(glob.glob(data_directory + "*nl_pairs*.json"))[-1])
user.set_nlg_model(generator)
agent.set_nlg_model(generator)
manager = DialogManager(agent, user, intents, slots, table)


def parse_action(name):
    intent, _, slot = str(name).partition("_")
    if intent not in ("inform", "request"):
        return {"diaact": str(name), "inform_slots": {}, "request_slots": {}}
    informs, requests = ({slot: "PLACEHOLDER"}, {}) if intent == "inform" else ({}, {slot: "UNK"})
    return {"diaact": intent, "inform_slots": informs, "request_slots": requests}


agent.feasible_actions = [parse_action(name) for name in job["actions"]]


class RngStream(object):
    def __init__(self, seed):
        self.seed = seed

    def sample_uniform(self, count):
        numbers = []
        for _ in range(count):
            self.seed = self.seed * 48271 % (2**31 - 1)
            numbers.append(self.seed / float(2**31 - 1))
        return numbers


class SeededRandom(object):
    """Replaces the user's `random` module with the random streams of the simulator under test."""

    def seed(self, seeds):
        self.user_stream, self.noise_stream = map(RngStream, seeds)
        # The first choice, of an intent, has only one option.
        self.queue = [0] + self.user_stream.sample_uniform(2)

    def choice(self, options):
        caller = sys._getframe(1)
        if caller.f_code.co_name == "corrupt":
            if set(options) == set(intents):
                return sorted(options, key=intents.get)[int(self.errors[None][1] * len(options))]
            return options[int(self.errors[caller.f_locals["slot"]][2] * len(options))]
        return sorted(options, key=slots.get)[int(self.queue.pop(0) * len(options))]

    def random(self):
        return self.samples.pop(0)

    def sample_errors(self, turn):
        informs = turn["inform_slots"]
        self.errors = dict(
            (s, self.noise_stream.sample_uniform(3)) for s in sorted(informs, key=slots.get)
        )
        self.errors[None], self.samples = self.noise_stream.sample_uniform(2), []
        for slot in informs.keys():
            error_sample, mode_sample, _ = self.errors[slot]
            is_mixed_error = (
                settings["slot_err_mode"] == 1 and error_sample < settings["slot_err_probability"]
            )
            self.samples += [error_sample, mode_sample][: 1 + is_mixed_error]
        self.samples.append(self.errors[None][0])


def serialize_turn(act):
    return [act["diaact"], dict(act["inform_slots"]), sorted(act["request_slots"])]


def skip_missing_columns(helper):
    """Make any value match for a slot without a column. The platform hard-codes such slots."""
    search, count = helper.available_results_from_kb, helper.available_results_from_kb_for_slots

    def mask_constraints(informs):
        return dict(
            (s, informs[s] if s in table[0] else dialog_config.I_DO_NOT_CARE) for s in informs
        )

    helper.available_results_from_kb = lambda s: search(
        {"inform_slots": mask_constraints(s["inform_slots"])}
    )
    helper.available_results_from_kb_for_slots = lambda informs: count(mask_constraints(informs))


def replay_episodes():
    rng, corrupt = SeededRandom(), user.corrupt
    sys.modules[user_class.__module__].random = rng
    user.corrupt = lambda turn: (rng.sample_errors(turn), user.episode_over or corrupt(turn))
    generator.translate_diaact = lambda act: ""
    helper = manager.state_tracker.kb_helper
    if custom_task:
        skip_missing_columns(helper)
    if job["sorted_ties"]:
        count_values = helper.available_slot_values
        helper.available_slot_values = lambda *query: OrderedDict(
            sorted(count_values(*query).items())
        )
    for episode in job["dialogues"]:
        user._sample_goal = lambda _: copy.deepcopy(goals[episode["goal"]])
        rng.seed(episode["seeds"])
        manager.initialize_episode()
        turns = [{"user": serialize_turn(manager.user_action)}]
        for action in episode["actions"]:
            rng.queue = rng.user_stream.sample_uniform(1)
            agent.run_policy = lambda state: action
            done, reward = manager.next_turn(record_training_data=False)
            state = [round(value * 100) for value in agent.representation[0]]
            acts = {
                "system": serialize_turn(manager.sys_action),
                "user": serialize_turn(manager.user_action),
            }
            turns.append(dict(acts, state=state, reward=reward))
            if done:
                break
        yield turns


def measure_step_rate():
    generator.load_nlg_model(glob.glob("deep_dialog/models/nlg/" + task + "/*.p")[0])
    scripts = (getattr(dialog_config, task + name) for name in ("_request_slots", "_inform_slots"))
    agent.initialize_config(*scripts)
    random.seed(0)
    step_count, start_time = 0, time.time()
    while time.time() - start_time < job["seconds"]:
        manager.initialize_episode()
        step_count += 1
        while not manager.next_turn(record_training_data=False)[0]:
            step_count += 1
    return step_count / (time.time() - start_time)


json.dump(measure_step_rate() if "seconds" in job else list(replay_episodes()), result_file)
