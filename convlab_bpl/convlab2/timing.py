"""Measures unmodified ConvLab-2 on its goal distribution, without this package's caches."""

import logging
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from convlab2.dialog_agent import BiSession, PipelineAgent
from convlab2.dialog_agent.env import Environment
from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.policy.dqn import DQN
from convlab2.policy.dqn import train as dqn_train
from convlab2.policy.ppo import PPO
from convlab2.policy.ppo import train as ppo_train
from convlab2.policy.rule.multiwoz import RulePolicy
from convlab2.policy.rule.multiwoz.policy_agenda_multiwoz import UserPolicyAgendaMultiWoz

from convlab_bpl.convlab2.user import BPLUserPolicy
from convlab_bpl.convlab_common.randomness import rebind_globals, seed_global_rngs

# The default of ConvLab-2's DQN trainer. Its PPO's updates per transition do not depend on it.
_STEPS_PER_UPDATE = 100


class _UncachedUser(BPLUserPolicy):
    _normalize_value = vars(UserPolicyAgendaMultiWoz)["_normalize_value"]


@contextmanager
def create_upstream_user() -> Iterator[Any]:
    """Yield a seeded user agent, in a temporary working directory for the tracker's logs."""
    with (
        TemporaryDirectory() as directory,
        chdir(directory),
        seed_global_rngs(0),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
    ):
        torch.manual_seed(0)
        logging.disable(logging.WARNING)  # The user warns of every act of an untrained policy.
        try:
            yield PipelineAgent(None, None, _UncachedUser(), None, "user")
        finally:
            logging.disable(logging.NOTSET)


def _measure_session_rate(policy: Any, seconds: float) -> float:
    with create_upstream_user() as user:
        system = PipelineAgent(None, RuleDST(), policy, None, "sys")
        session = BiSession(system, user, None, MultiWozEvaluator())
        step_count, start_time = 0, time.perf_counter()
        while time.perf_counter() - start_time < seconds:
            session.init_session()
            reply, _, done, _ = session.next_turn([])
            while not done:
                reply, _, done, _ = session.next_turn(reply)
                step_count += 1
            session.evaluator.inform_F1()
        return step_count / (time.perf_counter() - start_time)


def measure_simulation_rate(seconds: float) -> float:
    """Return the system turns per second with ConvLab-2's rule policy."""
    return _measure_session_rate(RulePolicy(), seconds)


def measure_ppo_training_rate(seconds: float) -> float:
    """Return the system turns per second of ConvLab-2's PPO sampler and update, in one process."""

    def update_policy(policy: Any, memory: Any) -> None:
        batch = memory.get_batch()
        columns = (batch.state, batch.action, batch.reward, batch.mask)
        policy.update(0, len(memory), *(torch.tensor(np.stack(column)) for column in columns))

    return _measure_training_rate(PPO, ppo_train.sampler, update_policy, seconds)


def measure_dqn_training_rate(seconds: float) -> float:
    """Return the system turns per second of ConvLab-2's DQN sampler and update, in one process."""

    def update_policy(policy: Any, memory: Any) -> None:
        policy.update_memory(memory)
        policy.update(0)

    return _measure_training_rate(DQN, dqn_train.sampler, update_policy, seconds)


def _measure_training_rate(
    policy_class: Any, sampler: Any, update_policy: Callable[[Any, Any], None], seconds: float
) -> float:
    with create_upstream_user() as user:
        env = Environment(None, user, None, RuleDST(), MultiWozEvaluator())
        policy = policy_class.__new__(policy_class)
        batches, exit_event = queue.Queue[Any](), threading.Event()
        # The constructor would create a log file inside the checkout.
        rebind_globals(policy_class.__init__, init_logging_handler=lambda directory: None)(
            policy, is_train=True
        )
        exit_event.set()
        step_count, start_time = 0, time.perf_counter()
        while time.perf_counter() - start_time < seconds:
            sampler(0, batches, exit_event, env, policy, _STEPS_PER_UPDATE)
            memory = batches.get()[1]
            step_count += len(memory)
            update_policy(policy, memory)
        return step_count / (time.perf_counter() - start_time)


def measure_prediction_rates(policy: Any, seconds: float) -> tuple[float, float]:
    """Return `predict` calls per second for `policy` and ConvLab-2's PPO, on the same states."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        pair = _TimedPolicyPair(policy, PPO())
    _measure_session_rate(pair, seconds)
    return pair.call_count / pair.seconds[0], pair.call_count / pair.seconds[1]


class _TimedPolicyPair:
    """Times two policies on the same states, and returns the acts of the first."""

    def __init__(self, primary: Any, secondary: Any) -> None:
        self.policies, self.seconds, self.call_count = (primary, secondary), [0.0, 0.0], 0

    def init_session(self) -> None:
        for policy in self.policies:
            policy.init_session()

    def predict(self, state: dict[str, Any]) -> Any:
        self.call_count += 1
        replies = []
        for index, policy in enumerate(self.policies):
            start_time = time.perf_counter()
            replies.append(policy.predict(dict(state)))
            self.seconds[index] += time.perf_counter() - start_time
        return replies[0]
