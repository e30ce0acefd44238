"""Scores policies with ConvLab-3's agenda user, tracker and evaluator.

Usage: python benchmarks/convlab3.py GOALS RUN...
"""

import logging
import sys
from collections import Counter
from contextlib import chdir
from tempfile import TemporaryDirectory

from convlab.dialog_agent import BiSession, PipelineAgent
from convlab.dst.rule.multiwoz import RuleDST
from convlab.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab.policy.rule.multiwoz import RulePolicy, policy_agenda_multiwoz

from convlab_bpl.convlab3 import BPLPolicy
from convlab_bpl.convlab_common.randomness import GlobalRandom, seed_global_rngs

FIRST_SEED, MAX_TURNS = 1000, 40


def evaluate_policy(policy, user, episode_count):
    evaluator, totals = MultiWozEvaluator(), Counter()
    system = PipelineAgent(None, RuleDST(), policy, None, "sys")
    session = BiSession(system, PipelineAgent(None, None, user, None, "user"), None, evaluator)
    for seed in range(FIRST_SEED, FIRST_SEED + episode_count):
        with seed_global_rngs(seed):
            session.init_session()
            reply = []
            for _ in range(MAX_TURNS):
                reply, _, done, _ = session.next_turn(reply)
                totals["turns"] += 1
                if done:  # its last reward called `task_success`
                    totals.update(success=evaluator.success, strict=evaluator.success_strict)
                    break
        system.agent_saves.clear()
    return {name: round(total / episode_count, 3) for name, total in totals.items()}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    # ConvLab-3's user samples from a dict's keys, which Python 3.11 refuses.
    policy_agenda_multiwoz.random = GlobalRandom()
    upstream_user = RulePolicy(character="usr")
    for run in sys.argv[2:]:
        loaded_policy = BPLPolicy.from_pretrained(run)
        with (
            TemporaryDirectory() as temporary_directory,
            chdir(temporary_directory),
        ):  # for the tracker's logs
            print(run, evaluate_policy(loaded_policy, upstream_user, int(sys.argv[1])), flush=True)
