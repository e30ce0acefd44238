"""Measures system acts per CPU second in the vector environment and in ConvLab-2's `Environment`.

Both sides play the `all` split with the agenda user, and return ConvLab-2's 340 features after each
act. The rule policies' time is excluded. A step that only resets is not counted.
"""

import logging
import time

import gymnasium
import numpy as np
from convlab2.dialog_agent.env import Environment
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.ppo import PPO
from convlab2.policy.rule.multiwoz import RulePolicy

import convlab_bpl.gym  # noqa: F401
from convlab_bpl.convlab2.timing import create_upstream_user

SECONDS = 4


def measure_upstream_rate():
    policy, vectorizer, act_count, cpu_seconds = RulePolicy(), PPO().vector, 0, 0.0
    with create_upstream_user() as user:
        env = Environment(None, user, None, RuleDST(), MultiWozEvaluator())
        while cpu_seconds < 3 * SECONDS:
            policy.init_session()
            cpu_seconds -= time.process_time()
            state, done = env.reset(), False
            vectorizer.state_vectorize(state)
            cpu_seconds += time.process_time()
            while not done:
                action = policy.predict(state)
                cpu_seconds -= time.process_time()
                state, _, done = env.step(action)
                vectorizer.state_vectorize(state)
                cpu_seconds, act_count = cpu_seconds + time.process_time(), act_count + 1
    return act_count / cpu_seconds


def measure_vector_env_rate(num_envs, **settings):
    env = gymnasium.make_vec(
        "convlab_bpl/Dialogue-v0", num_envs, **{"space": "convlab2"} | settings
    )
    env.reset(seed=0)
    done, act_count, cpu_seconds = np.zeros(num_envs, bool), [], []
    while sum(cpu_seconds[50:]) < SECONDS / 2:  # the first steps load the compiled code
        actions, start_time = env.advice(), time.process_time()
        _, _, terminated, truncated, _ = env.step(actions)
        cpu_seconds.append(time.process_time() - start_time)
        act_count.append(num_envs - done.sum())
        done = terminated | truncated
    return sum(act_count[50:]) / sum(cpu_seconds[50:])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(f"ConvLab-2: {(upstream_rate := measure_upstream_rate()):,.1f}")
    for num_envs, settings in [
        (256, {}),
        (256, {"curriculum": "bpl-ar"}),
        (256, {"reward": "progress"}),
        (256, {"space": "summary"}),
        (1, {}),
    ]:
        rate = measure_vector_env_rate(num_envs, **settings)
        print(
            f"{num_envs} {settings}: {rate:,.0f}, {rate / upstream_rate:,.0f} times as many",
            flush=True,
        )
