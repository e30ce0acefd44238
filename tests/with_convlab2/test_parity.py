"""The built-in simulator against ConvLab-2's user, tracker and evaluator, turn for turn."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from helpers import create_random_policy, require_convlab2, sample_seeds
from recording import RECORDED, flatten_upstream_belief, record_builtin_dialogue, round_scores

require_convlab2()

from convlab2.dst.rule.multiwoz import RuleDST
from convlab2.evaluator.multiwoz_eval import MultiWozEvaluator
from convlab2.task.multiwoz.goal_generator import GoalGenerator
from convlab2.util.multiwoz.dbquery import Database

from convlab_bpl.convlab2 import upstream
from convlab_bpl.convlab_common.randomness import SeededRandom, seed_global_rngs
from convlab_bpl.data.goal_files import parse_goal
from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.envs.settings import EnvironmentSettings
from convlab_bpl.envs.task_environment import TaskEnvironment
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.goals import REQUESTED
from convlab_bpl.policies import load_policy
from convlab_bpl.simulation.bitsets import list_bits
from convlab_bpl.simulation.multi_domain.acts import (
    BOOK,
    CANCEL,
    CONFIRM,
    INFORM,
    NO_OFFER,
    RECOMMEND,
    REQUEST,
    read_coded_acts,
    write_coded_acts,
)
from convlab_bpl.simulation.multi_domain.database import get_cell
from convlab_bpl.simulation.multi_domain.schema import (
    CHOICE,
    EARLIER,
    LATER,
    NO_SLOT,
    NO_VALUE,
    OTHER,
    REFERENCE,
)
from convlab_bpl.simulation.multi_domain.spaces.summary.space import SummarySpace
from convlab_bpl.tasks.multiwoz.schema import ATTRACTION, HOSPITAL, HOTEL, RESTAURANT, TRAIN
from convlab_bpl.tasks.multiwoz.task import MultiWOZ

pytestmark = pytest.mark.usefixtures("empty_directory")


@pytest.fixture(scope="module")
def replay():
    """Return a function that replays a dialogue's goal, seed and system acts in ConvLab-2."""
    user, tracker, evaluator = upstream.User(), RuleDST(), MultiWozEvaluator()

    def replay_dialogue(dialogue):
        user.start_dialogue(parse_goal(dialogue["goal"]), SeededRandom(dialogue["seed"]))
        tracker.init_session()
        evaluator.add_goal(user.get_goal())
        turns = []
        for turn in dialogue["turns"]:
            reply = user.predict(turn["system"])
            evaluator.add_sys_da(turn["system"])
            evaluator.add_usr_da(reply)
            belief = flatten_upstream_belief(tracker.update(reply))
            turns.append(turn | {"user": reply, "belief": belief})
            if user.is_terminated():
                break
        scores = evaluator.task_success(), user.goal.task_complete(), *evaluator.inform_F1()
        return dialogue | {
            "turns": turns,
            "verdict": round_scores((*scores, evaluator.book_rate())),
        }

    return replay_dialogue


@pytest.fixture
def policies(multiwoz, trained):
    random_policy = create_random_policy(0, 0.03)
    return {
        "rule": get_expert_actions,
        "trained": load_policy(trained, multiwoz.features, multiwoz.actions),
        "random": create_random_policy(0),
        "rule and random": lambda view: get_expert_actions(view) | random_policy(view),
    }


def record_dialogues(task, policy_fn, count):
    rng = np.random.default_rng(1)
    for index, (seed, _) in enumerate(sample_seeds(count).tolist()):
        domains = (None, None, range(1, 8))[index % 3]
        yield record_builtin_dialogue(task, task.sample(1, domains, False, rng), seed, policy_fn)


@pytest.mark.parametrize("policy", ["rule", "trained", "random", "rule and random"])
def test_acts_beliefs_and_scores_match_convlab2(multiwoz, replay, policies, policy, request):
    count = request.config.getoption("--dialogues")
    mismatches = [d for d in record_dialogues(multiwoz, policies[policy], count) if replay(d) != d]
    print(f"{policy}: {len(mismatches)} of {count} differ")
    assert mismatches[:1] == [replay(dialogue) for dialogue in mismatches[:1]]


class RandomActSpace(SummarySpace):
    """Adds random acts of the `people` user's act types to each turn, in any domain and order."""

    rng = np.random.default_rng(0)

    def render(self, system_state, env_indices, actions):
        super().render(system_state, env_indices, actions)
        for turn in (system_state[index]["system_turn"] for index in env_indices):
            acts = read_coded_acts(turn) + [
                self._sample_act() for _ in range(self.rng.poisson(1.5))
            ]
            order = self.rng.permutation(len(acts)) if self.rng.random() < 0.5 else range(len(acts))
            write_coded_acts(turn, [acts[index] for index in order])

    def _sample_act(self):
        db, choose = self.database, lambda options: options[self.rng.integers(len(options))]
        domain = choose([ATTRACTION, HOSPITAL, HOTEL, RESTAURANT, TRAIN])
        row = int(self.rng.integers(db.schema.row_count[domain]))
        slot = choose(list_bits(db.schema.searched[domain]))
        requestable = choose(list_bits(db.schema.requests[domain]))
        options = [
            (
                choose([INFORM, RECOMMEND]),
                domain,
                requestable,
                int(get_cell(db, domain, row, requestable)),
            ),
            (choose([CONFIRM, NO_OFFER]), domain, slot, int(get_cell(db, domain, row, slot))),
            (REQUEST, domain, choose(list_bits(db.schema.user_informable[domain])), REQUESTED),
            (NO_OFFER, domain, choose([OTHER, LATER, EARLIER]), NO_VALUE),
            (CANCEL, domain, NO_SLOT, NO_VALUE),
            (INFORM, domain, CHOICE, choose([0, 1, 1, 7, 7])),
            (
                choose([INFORM, BOOK if db.schema.booking_slots[domain] else INFORM]),
                domain,
                REFERENCE,
                row,
            ),
        ]
        return choose(options)


def test_acts_for_people_user_match_convlab2(replay, request):
    task = MultiWOZ(space=f"{__name__}:RandomActSpace")
    for dialogue in record_dialogues(
        task, get_expert_actions, request.config.getoption("--dialogues")
    ):
        assert replay(dialogue) == dialogue


def test_recorded_dialogues_match_convlab2(multiwoz, replay, policies, request):
    if request.config.getoption("--record"):
        dialogues = (
            replay(d)
            for policy_fn in policies.values()
            for d in record_dialogues(multiwoz, policy_fn, 9)
        )
        RECORDED.write_text("".join(json.dumps(d, separators=(",", ":")) + "\n" for d in dialogues))
    recorded = [json.loads(line) for line in RECORDED.read_text().splitlines()]
    assert len(recorded) == 36 and [replay(dialogue) for dialogue in recorded] == recorded


@pytest.mark.parametrize("error_rate", [0, 0.2])
@pytest.mark.parametrize("policy", ["trained", "rule and random"])
def test_backends_produce_equal_dialogues(policies, policy, error_rate):
    def run_episodes(backend):
        env = TaskEnvironment(
            EnvironmentSettings(backend=backend, slot_error=error_rate, intent_error=error_rate)
        )
        goals = env.task.sample(100, range(1, 8), False, np.random.default_rng(0))
        random_policy, turns = create_random_policy(0, 0.03), [[] for _ in range(100)]
        policy_fn = (
            policies[policy]
            if policy == "trained"
            else lambda v: get_expert_actions(v) | random_policy(v)
        )
        results = create_episode_runner(env.create_simulator(), policy_fn)(
            goals, sample_seeds(100), turns
        )
        return turns, results[["success", "strict_success", "cause", "acts"]].tolist()

    assert run_episodes("convlab2") == run_episodes("builtin")


def test_indexed_database_matches_convlab2_database(multiwoz):
    original, indexed = Database(), upstream.IndexedDatabase()
    for goal in multiwoz.sample(60, None, False, np.random.default_rng(0)):
        for domain in set(goal.domains) - {"taxi"}:
            blocks = goal.to_dict()[domain]
            constraints = list(blocks.get("fail_info", blocks["info"]).items())[:3]
            assert indexed.query(domain, constraints) == original.query(domain, constraints)


def test_goal_distribution_matches_convlab2(multiwoz):
    def compute_frequencies(goals):
        counts = Counter(key for g in goals for key in {slot[:3] for slot in g.slots})
        counts.update(len(goal.domains) for goal in goals)
        return {key: count / len(goals) for key, count in counts.items()}

    generator, upstream_goals = GoalGenerator(), []
    with seed_global_rngs(0):
        while len(upstream_goals) < 1_500:
            try:
                upstream_goals.append(parse_goal(generator.get_user_goal()))
            except TypeError:  # ConvLab-2's bug when no train matches the hotel's day
                continue
    actual = compute_frequencies(
        list(multiwoz.sample(10_000, None, False, np.random.default_rng(0)))
    )
    assert (
        max(
            abs(actual.get(key, 0) - frequency)
            for key, frequency in compute_frequencies(upstream_goals).items()
        )
        < 0.06
    )


def test_backends_train_equal_weights_without_side_effects(cli, tmp_path):
    for backend in ("builtin", "convlab2"):
        rng_state = random.getstate()  # after the first run, since importing rich samples a number
        options = ("--dialogues", 384, "--set", "evaluations=1", "--set", "test_goals=20")
        options += ("--user", "agenda")
        assert cli("train", *options, "--backend", backend, "--out", backend)[0] == 0
    first, second = (path.read_bytes() for path in tmp_path.glob("*/policy.safetensors"))
    assert first == second
    assert sorted(path.name for path in tmp_path.iterdir()) == ["builtin", "convlab2"]
    assert random.getstate() == rng_state
