"""Scores policies behind `BPLNLU` in ConvLab-2's stock pipeline, on the same goals.

ConvLab-2's agenda user speaks through an NLG and receives the system's acts. Its manual templates
are a test set: develop with `--templates validation` or `ours`. `none` bypasses language.

Usage: python benchmarks/pipeline.py [OPTIONS] RUN...   (`convlab2:rule` is ConvLab-2's policy)
"""

import argparse
import random
import time
from collections import Counter

from convlab2.dialog_agent import BiSession, PipelineAgent
from convlab2.nlg import NLG
from convlab2.nlg.template.multiwoz import TemplateNLG

from convlab_bpl.convlab2 import BPLNLU, CHECKOUT, BPLPolicy, BPLUserPolicy, upstream
from convlab_bpl.convlab2.backend import load_baseline
from convlab_bpl.convlab_common.nlg import canonicalize_acts, load_system_nlg, load_task
from convlab_bpl.convlab_common.randomness import seed_global_rngs
from convlab_bpl.core.act_format import format_acts
from convlab_bpl.envs.text.factory import TextChannelFactory
from convlab_bpl.language.nlg.user import UserNLG

MAX_TURNS = 40


class ValidationNLG(NLG):
    """Uses the text channel's validation sentences: one for each act, as `TemplateNLG` does."""

    def __init__(self):
        self.task = load_task(CHECKOUT)
        self.speaker = TextChannelFactory(self.task, "rules").get_channel("validation").speaker

    def init_session(self):
        self.domain, self.rng = "", random.Random(random.random())

    def generate(self, action):
        sentences = []
        for act in canonicalize_acts(self.task, action, ""):
            sentences.append(self.speaker.sample_message([act], self.domain, [], self.rng).text)
            self.domain = self.domain if act[1] == "general" else act[1]
        return " ".join(sentences)


class TemplateUserNLG(NLG):
    """Renders the user's acts with the templates of `chat --simulate`."""

    def generate(self, action):
        acts = canonicalize_acts(load_task(CHECKOUT), action, "")
        return UserNLG(load_system_nlg(CHECKOUT).phrases).generate_utterance(acts)


NLG_FACTORIES = {
    "manual": lambda: TemplateNLG(is_user=True),
    "validation": ValidationNLG,
    "ours": TemplateUserNLG,
    "none": lambda: None,
}


def run_dialogue(session):
    """Run one dialogue. Return its transcript."""
    session.init_session()
    system_acts, lines = [], []
    for _ in range(MAX_TURNS):
        system_acts, message, done, _ = session.next_turn(system_acts)
        lines += [
            f"user:   {format_acts(session.user_agent.get_out_da())}\n        {message}",
            f"parsed: {format_acts(session.sys_agent.get_in_da())}",
            f"system: {format_acts(system_acts)}",
        ]
        if done:
            break
    return lines


def evaluate_policy(name, nlg, options):
    is_rule = name == "convlab2:rule"
    policy = load_baseline("rule") if is_rule else BPLPolicy.from_pretrained(name)
    system = PipelineAgent(nlg and BPLNLU(options.nlu), upstream.Tracker(), policy, None, "sys")
    # ConvLab-2's agenda user, which here samples the same goals for every policy.
    user = PipelineAgent(None, None, BPLUserPolicy(seed=options.seed), nlg, "user")
    evaluator, totals = upstream.Evaluator(), Counter()
    session, start = BiSession(system, user, None, evaluator), time.process_time()
    for index in range(options.dialogues):
        with seed_global_rngs(options.seed * options.dialogues + index):
            lines = run_dialogue(session)
        is_success = evaluator.task_success()
        totals.update(success=is_success, turns=len(lines) // 3)
        if options.print == "all" or (options.print and not is_success):
            print(f"\nsuccess={is_success} {evaluator.goal}", *lines, sep="\n")
    means = {key: round(total / options.dialogues, 3) for key, total in totals.items()}
    print(name, means, f"{time.process_time() - start:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="+")
    parser.add_argument("--dialogues", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nlu", default="encoder")
    parser.add_argument("--templates", choices=NLG_FACTORIES, default="manual")
    parser.add_argument("--print", choices=("failures", "all"), help="Print these dialogues.")
    arguments = parser.parse_args()
    user_nlg = NLG_FACTORIES[arguments.templates]()
    for policy_name in arguments.policies:
        evaluate_policy(policy_name, user_nlg, arguments)
