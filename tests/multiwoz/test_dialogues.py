"""Tests of whole episodes with the agenda user in the summary space."""

import numpy as np
import pytest
from helpers import (
    BOOKING_GOAL,
    PHONE_GOAL,
    PIZZA,
    TWO_PHONES,
    collect_outcomes,
    compute_scores,
    create_pool,
    create_random_policy,
    create_scripted_policy,
    record_transcript,
    run_python,
    sample_seeds,
)
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.envs.rollouts import get_expert_actions
from convlab_bpl.evaluation.loop import create_episode_runner
from convlab_bpl.simulation.base import SINGLE_ENV, LazyObservationBatch, NoiseChannel


def test_expert_dialogue_has_the_expected_transcript(multiwoz):
    assert record_transcript(multiwoz, create_pool(multiwoz, PHONE_GOAL), get_expert_actions) == [
        (
            "user",
            [
                ["Inform", "Restaurant", "none", "none"],
                ["Inform", "Restaurant", "Name", "pizza hut city centre"],
            ],
        ),
        ("system", [["Recommend", "Restaurant", "Name", "pizza hut city centre"]]),
        ("user", [["Request", "Restaurant", "Phone", "?"]]),
        ("system", [["Inform", "Restaurant", "Phone", "01223323737"]]),
        ("user", [["bye", "general", "none", "none"]]),
    ]


def test_taxi_endpoints_are_not_corrected_like_restaurant_names(multiwoz):
    constraints = {"departure": "ask", "destination": "meze bar restaurant", "leaveAt": "10:00"}
    pool = create_pool(multiwoz, {"taxi": {"info": constraints, "reqt": ["phone"]}})
    assert collect_outcomes(multiwoz, pool, get_expert_actions).met[-1].sum() == 4


def test_unrequested_inform_lowers_precision_but_not_recall(multiwoz):
    result = compute_scores(
        multiwoz,
        create_pool(multiwoz, PHONE_GOAL),
        create_scripted_policy(multiwoz, "inform_area", "answer"),
    )
    assert result["strict_success"] == 1
    assert (result["inform_precision"], result["inform_recall"]) == (0.5, 1)
    assert result["inform_f1"] == pytest.approx(2 / 3)
    assert (result["turns"], result["reward"], result["book_rate"]) == (4, 80 - 1, None)
    assert result["by_domain"] == {"restaurant": {"dialogues": 1, "strict_success": 1}}


def test_booking_with_a_mistracked_slot_is_success_but_not_strict(multiwoz):
    goal = {"restaurant": BOOKING_GOAL["restaurant"] | {"info": {"area": "centre"}}}
    simulator = multiwoz.create_simulator(NoiseChannel())
    simulator.reset(create_pool(multiwoz, goal), sample_seeds(1))
    simulator.step(
        SINGLE_ENV,
        create_scripted_policy(multiwoz, "go_on")(LazyObservationBatch(simulator, SINGLE_ENV, 0)),
    )
    belief, slots = simulator.system_state[0]["tracker"]["resolved_belief"], multiwoz.ontology.slots
    belief[:, slots.index("day")] = multiwoz.ontology.vocabulary.add("sunday")
    simulator.step(
        SINGLE_ENV,
        create_scripted_policy(multiwoz, "book")(LazyObservationBatch(simulator, SINGLE_ENV, 1)),
    )
    [result] = simulator.get_results()
    assert (result["success"], result["strict_success"]) == (True, False)
    assert multiwoz.causes[result["cause"]] == "booked without the right details"


def test_booking_names_its_entity_and_sets_the_booked_feature(multiwoz):
    goal = {"restaurant": BOOKING_GOAL["restaurant"] | {"info": {"name": "the missing sock"}}}
    pool = create_pool(multiwoz, goal)
    assert record_transcript(multiwoz, pool, get_expert_actions)[-2][1] == [
        ["Inform", "Restaurant", "Name", "the missing sock"],
        ["Book", "Booking", "Ref", "00000001"],
    ]
    transitions = collect_outcomes(multiwoz, pool, get_expert_actions).transitions
    assert transitions.next_features[:, multiwoz.features.index("booked")].tolist() == [0, 1]


def test_fail_info_is_informed_first_and_dropped_on_no_offer(multiwoz):
    goal = {"restaurant": {"info": PIZZA, "fail_info": {"name": "nowhere"}, "reqt": ["phone"]}}
    turns = record_transcript(multiwoz, create_pool(multiwoz, goal), get_expert_actions)
    assert turns[0][1][1] == ["Inform", "Restaurant", "Name", "nowhere"]
    assert turns[1][1] == [["NoOffer", "Restaurant", "Name", "nowhere"]]
    assert (
        compute_scores(multiwoz, create_pool(multiwoz, goal), get_expert_actions)["strict_success"]
        == 1
    )


def test_user_terminates_if_real_constraints_are_refused(multiwoz):
    goal = {"restaurant": {"info": {"food": "martian"}, "reqt": ["phone"]}}
    result = compute_scores(
        multiwoz, create_pool(multiwoz, goal), create_scripted_policy(multiwoz, "no_offer")
    )
    assert (result["turns"], result["failures"][0]["cause"]) == (2, "user hung up")


def test_user_terminates_after_twenty_system_turns(multiwoz):
    result = compute_scores(
        multiwoz, create_pool(multiwoz, PHONE_GOAL), create_scripted_policy(multiwoz, "go_on")
    )
    assert (result["turns"], result["reward"]) == (40, -19 - 40)
    assert result["failures"][0]["cause"] == "out of turns"


def test_expert_resolves_coreference_values(multiwoz):
    domain_goal = {"info": {"area": "west"}, "reqt": ["phone"]}
    pool = create_pool(multiwoz, *[{"hotel": domain_goal, "restaurant": domain_goal}] * 30)
    turns = [[] for _ in range(30)]
    results = create_episode_runner(multiwoz.create_simulator(NoiseChannel()), get_expert_actions)(
        pool, sample_seeds(30), turns
    )
    assert any("same area as the hotel" in str(dialogue) for dialogue in turns)
    assert results["strict_success"].all()


@pytest.mark.parametrize(("domains", "min_success_rate"), [(1, 0.999), (3, 0.999), (7, 0.98)])
def test_expert_solves_each_split_with_one_valid_action_per_turn(
    multiwoz, domains, min_success_rate
):
    pool = multiwoz.sample(500, range(domains, domains + 1), False, np.random.default_rng(0))
    outcomes = collect_outcomes(multiwoz, pool, get_expert_actions)
    assert outcomes.success[multiwoz.get_solvable_mask(pool)].mean() >= min_success_rate
    actions = outcomes.transitions.actions
    assert (actions.sum(axis=1) == 1).all() and (actions <= outcomes.transitions.allowed).all()


@given(stalls=st.lists(st.sampled_from(["go_on", "confirm", "request_area"]), max_size=25))
def test_stalling_never_increases_the_return(multiwoz, stalls):
    pool = create_pool(multiwoz, TWO_PHONES)

    def compute_return(policy):
        return collect_outcomes(multiwoz, pool, policy).returns[0]

    def select_stalling_actions(batch):
        stalled = 2 <= batch.step < 2 + len(stalls)
        return (
            create_scripted_policy(multiwoz, stalls[batch.step - 2])(batch)
            if stalled
            else get_expert_actions(batch)
        )

    assert compute_return(get_expert_actions) == 80 - 3
    assert compute_return(select_stalling_actions) <= 80 - 3


@given(seed=st.integers(0, 1_000), probability=st.sampled_from([0, 0.03, 0.3, 1]))
def test_user_always_replies_and_terminates_under_random_policies(multiwoz, seed, probability):
    pool = multiwoz.sample(1, range(1, 8), False, np.random.default_rng(seed))
    turns = record_transcript(multiwoz, pool, create_random_policy(seed, probability), seed)
    assert all(acts for _, acts in turns)
    assert len(turns) <= 41 and turns[-1][1] == [["bye", "general", "none", "none"]]


def test_episode_is_independent_of_its_batch(multiwoz):
    pool, seeds = multiwoz.sample(40, None, False, np.random.default_rng(0)), sample_seeds(40)
    run_episodes = create_episode_runner(
        multiwoz.create_simulator(NoiseChannel(0.2, 0.2)), get_expert_actions
    )
    batched_results = run_episodes(pool, seeds, [])
    single_results = [run_episodes(pool.take([index]), seeds[[index]], []) for index in range(40)]
    assert np.concatenate(single_results)["acts"].tolist() == batched_results["acts"].tolist()


def test_initial_observation_does_not_leak_the_goal(multiwoz):
    simulator = multiwoz.create_simulator(NoiseChannel())
    simulator.reset(create_pool(multiwoz, PHONE_GOAL, BOOKING_GOAL, TWO_PHONES), sample_seeds(3))
    observations, action_mask = simulator.get_observations(np.arange(3))
    assert (observations == observations[0]).all() and (action_mask == action_mask[0]).all()


@pytest.mark.parametrize("error_type", ["slot_error", "intent_error"])
def test_reward_decreases_with_the_error_rate(multiwoz, error_type):
    pool = multiwoz.sample(500, None, False, np.random.default_rng(0))
    rewards = [
        compute_scores(multiwoz, pool, get_expert_actions, NoiseChannel(**{error_type: rate}))[
            "reward"
        ]
        for rate in (0, 0.1, 0.4)
    ]
    assert rewards[0] > rewards[1] > rewards[2]


def test_compiled_and_interpreted_simulators_give_equal_output(cli):
    arguments = ("evaluate", "--dialogues", 20, "--slot-error", 0.1, "--json")
    compiled_output = cli(*arguments)[1]
    interpreted = run_python("-m", "convlab_bpl", *arguments, NUMBA_DISABLE_JIT="1")
    assert '"dialogues": 20' in compiled_output
    assert interpreted.stdout == compiled_output, interpreted.stderr
